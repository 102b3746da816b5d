import pytest

from tests.real_clients.support import Language

VERSIONS = ["1.0", "1.1", "1.2"]
PRELUDE = """
require "stomp"
Encoding.default_external = "UTF-8"
$stdout.sync = true
QUEUE, VERSION = ENV["QUEUE"], ENV["VERSION"]

def say(text) = (puts text; $stdin.gets)

def connect(headers = {}, **options)
  headers = headers.merge("accept-version" => VERSION, "host" => "/") unless VERSION == "1.0"
  host = {host: "127.0.0.1", port: ENV["PORT"].to_i, login: "any", passcode: "any"}
  stomp = Stomp::Connection.new(hosts: [host], reliable: false, connect_headers: headers, **options)
  raise "speaks #{stomp.protocol}" unless stomp.protocol == VERSION
  stomp
end

def id_of(message) = message.headers[VERSION == "1.2" ? "ack" : "message-id"]
"""


@pytest.fixture
def ruby(broker, queue):
    return Language(["ruby", "-e"], "ruby-stomp", 'require "stomp"', PRELUDE, broker.port, queue)


@pytest.mark.parametrize("version", VERSIONS)
def test_sends_receives_with_prefetch_one_and_acknowledges(ruby, observer, version):
    script = """
    stomp = connect
    %w[one two three four].each { |job| stomp.publish(QUEUE, job) }
    stomp.subscribe(QUEUE, "id" => "1", "ack" => "client", "activemq.prefetchSize" => "1")
    3.times do |turn|
      message = stomp.receive
      say message.body
      stomp.ack(id_of(message), "subscription" => "1") if turn < 2
    end
    stomp.unsubscribe(QUEUE, "id" => "1")
    stomp.disconnect
    """
    observer.check_worker(ruby.lines(script, version))


@pytest.mark.parametrize("version", VERSIONS)
def test_reads_empty_headers_and_a_header_that_looks_like_the_length(ruby, observer, version):
    observer.send("a\0b", {"x-content-length": 1, "type": ""})
    observer.send("next")
    script = """
    stomp = connect
    stomp.subscribe(QUEUE, "id" => "1")
    2.times { say stomp.receive.body }
    """
    assert ruby.run(script, version) == ["a\0b", "next"]


def test_crlf_the_stomp_verb_and_repeated_headers(ruby, observer):
    script = """
    stomp = connect({}, usecrlf: true, stompconn: true)
    stomp.publish(QUEUE, "héllo", "k" => %w[first second], "note" => "a:b")
    stomp.disconnect("receipt" => "bye")
    say stomp.disconnect_receipt.headers["receipt-id"]
    """
    assert ruby.run(script, "1.2") == ["bye"]
    message = observer.next()
    assert (message.text, message.headers["k"], message.headers["note"]) == (
        "héllo",
        "first",
        "a:b",
    )


@pytest.mark.parametrize("version", ["1.1", "1.2"])
def test_nack_brings_the_message_again_between_heart_beats(ruby, observer, version):
    observer.send("job")
    script = """
    stomp = connect({"heart-beat" => "0,200"})
    stomp.subscribe(QUEUE, "id" => "1", "ack" => "client-individual")
    stomp.nack(id_of(stomp.receive), "subscription" => "1")
    say stomp.receive.headers["JMSXDeliveryCount"]
    """
    assert ruby.run(script, version) == ["2"]


def test_unreceive_sends_a_received_messages_headers_back(ruby, observer):
    observer.send("job")
    script = """
    stomp = connect
    stomp.subscribe(QUEUE, "ack" => "client", "activemq.prefetchSize" => "1")
    stomp.unreceive(stomp.receive, force_client_ack: true)
    say stomp.receive.headers["retry_count"]
    """
    assert ruby.run(script) == ["1"]
    assert observer.next().headers["retry_count"] == "1"
    assert observer.waiting() == []
