import pytest

from tests.real_clients.support import Language

# Net::Stomp passes on any accept-version, and writes its frames the same way for all.
VERSIONS = ["1.0", "1.1", "1.2"]
PRELUDE = r"""
use strict;
use Net::Stomp;
$| = 1;
my $queue = $ENV{QUEUE};
sub say_line { print "$_[0]\n"; <STDIN> }

my $stomp = Net::Stomp->new({hostname => "127.0.0.1", port => $ENV{PORT}, timeout => 30});
my %offer = $ENV{VERSION} eq "1.0" ? () : ("accept-version" => $ENV{VERSION});
my $connected = $stomp->connect({login => "any", passcode => "any", %offer});
die "wrong version" unless $connected->headers->{version} eq $ENV{VERSION};
my %id = %offer ? (id => 1) : ();
"""


@pytest.fixture
def perl(broker, queue):
    return Language(["perl", "-e"], "Net::Stomp", "use Net::Stomp", PRELUDE, broker.port, queue)


@pytest.mark.parametrize("version", VERSIONS)
def test_sends_receives_with_prefetch_one_and_acknowledges(perl, observer, version):
    script = """
    $stomp->send({destination => $queue, body => $_}) for qw(one two three four);
    $stomp->subscribe({destination => $queue, ack => "client", "activemq.prefetchSize" => 1, %id});
    for my $turn (1 .. 3) {
        my $frame = $stomp->receive_frame;
        say_line($frame->body);
        $stomp->ack({frame => $frame}) if $turn < 3;
    }
    $stomp->disconnect;
    """
    observer.check_worker(perl.lines(script, version))


@pytest.mark.parametrize("version", VERSIONS)
def test_receipts_built_on_the_session_id_match(perl, observer, version):
    script = r"""
    say_line($stomp->send_with_receipt({destination => $queue, body => "a", k => 'C:\tmp'}));
    my %binary = (body => "b\0b", bytes_message => 1);
    say_line($stomp->send_transactional({destination => $queue, %binary}));
    $stomp->disconnect;
    """
    assert perl.run(script, version) == ["1", "1"]
    assert observer.next().headers["k"] == "C:\\tmp"
    assert observer.next().body == b"b\0b"


def test_nack_works_on_1_0(perl, observer):
    observer.send("job")
    script = """
    $stomp->subscribe({destination => $queue, ack => "client"});
    $stomp->nack({frame => $stomp->receive_frame});
    say_line($stomp->receive_frame->headers->{JMSXDeliveryCount});
    """
    assert perl.run(script) == ["2"]
