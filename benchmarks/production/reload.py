"""Reloads that reach every one of 5,000 connections and their queues."""

import time

from benchmarks.bench import Bench
from benchmarks.neighbours.trial import Trial
from benchmarks.report import Table
from stompbroker.passwords import hash_password
from tests.api.support import Api
from tests.support.peer import Peer

SETTINGS = """
[broker]
allow_anonymous = yes
[limits]
max_headers = {number}
[queue:own.>]
prefetch = {number}
ack_timeout = {number}h
[user:root]
password_hash = {hashed}
console = admin
"""
WORKER = """
[user:worker]
password_hash = {hashed}
send = /queue/own.>
subscribe = /queue/own.>, /topic/t{number}
"""


def run(bench: Bench) -> Table:
    trial = Trial(bench)
    trial.run(lambda trial: _reloads(trial, bench.rounds))
    trial.results.title = f"Reload with {bench.scaled(5000):,} connections"
    return trial.results


def _reloads(trial: Trial, rounds: int) -> None:
    hashed = hash_password("secret")
    trial.start((SETTINGS + WORKER).format(number=100, hashed=hashed))
    api = Api(trial.broker, "root:secret")
    api.get("/overview")  # The password's hash is no part of a reload.

    def reload(settings: str, number: int) -> float:
        trial.broker.config_file.write_text(settings.format(number=number, hashed=hashed))
        began = time.monotonic()
        if not api.post("/reload")["applied"]:
            raise RuntimeError("the reload applied nothing")
        return time.monotonic() - began

    peers = [_worker(trial, number) for number in range(trial.scaled(5000))]
    with trial.beside_bystander("Changing their rights, their policy and a limit"):
        longest = max(reload(SETTINGS + WORKER, 101 + number) for number in range(rounds))
    trial.results.add("The longest of those reloads, to its answer", longest * 1000, " ms")
    dropped = sum(not _works(peer, number) for number, peer in enumerate(peers))
    trial.check("Connections dropped", f"{dropped:,}", "none", not dropped)

    with trial.beside_bystander("Removing their user"):
        reload(SETTINGS, 100)
    closed = sum("no longer allowed" in peer.error() for peer in peers)
    trial.check("Connections closed by that", f"{closed:,}", "all", closed == len(peers))


def _worker(trial: Trial, number: int) -> Peer:
    peer: Peer = trial.cleanup.enter_context(Peer.dial(trial.broker.port))
    peer.connect(login="worker", passcode="secret").subscribe(f"/queue/own.{number}", ack="auto")
    return peer


def _works(peer: Peer, number: int) -> bool:
    try:
        peer.send(f"/queue/own.{number}", "ping", persistent="false")
        return bool(peer.receive().text == "ping")
    except (AssertionError, OSError):
        return False
