"""The PECL extension, which speaks only STOMP 1.0."""

import pytest

from tests.real_clients.support import Language

PROBE = 'exit(extension_loaded("stomp") ? 0 : 1);'
PRELUDE = r"""
function say($text) { echo $text, "\n"; fgets(STDIN); }
$queue = getenv("QUEUE");
$stomp = new Stomp("tcp://127.0.0.1:" . getenv("PORT"), "any", "any");
$stomp->setReadTimeout(30);
"""


@pytest.fixture
def php(broker, queue):
    return Language(["php", "-r"], "php-stomp", PROBE, PRELUDE, broker.port, queue)


def test_sends_receives_with_prefetch_one_and_acknowledges(php, observer):
    script = """
    foreach (["one", "two", "three", "four"] as $job) $stomp->send($queue, $job);
    $stomp->subscribe($queue, ["activemq.prefetchSize" => "1"]);
    for ($turn = 1; $turn <= 3; $turn++) {
        $frame = $stomp->readFrame();
        say($frame->body);
        if ($turn < 3) $stomp->ack($frame);
    }
    """
    observer.check_worker(php.lines(script))


def test_ack_that_echoes_the_message_carries_no_receipt_or_transaction(php, observer):
    script = """
    $stomp->begin("t");
    foreach (["a", "b"] as $job)
        $stomp->send($queue, $job, ["transaction" => "t", "receipt" => $job]);
    $stomp->commit("t", ["receipt" => "committed"]);
    $stomp->subscribe($queue, ["activemq.prefetchSize" => "1"]);
    $stomp->ack($stomp->readFrame());
    $frame = $stomp->readFrame();
    say("$frame->command $frame->body");
    """
    assert php.run(script) == ["MESSAGE b"]


def test_ack_that_echoes_a_header_named_id(php, observer):
    observer.send("a", {"id": "order.1"})
    observer.send("b")
    script = """
    $stomp->subscribe($queue, ["activemq.prefetchSize" => "1"]);
    $stomp->ack($stomp->readFrame());
    say($stomp->readFrame()->body);
    """
    assert php.run(script) == ["b"]


def test_reads_counted_and_uncounted_bodies_back_to_back(php, observer):
    bodies = ["a\0b", "plain", "c\0", "d\0d"]
    for body in bodies:
        observer.send(body)
    script = """
    $stomp->subscribe($queue, ["activemq.prefetchSize" => "10"]);
    for ($turn = 0; $turn < 4; $turn++) {
        $frame = $stomp->readFrame();
        say("$frame->command $frame->body");
    }
    """
    assert php.run(script) == [f"MESSAGE {body}" for body in bodies]
