"""The clients that other nodes relay to this one."""

from typing import Any

from stompbroker.cluster.channel import Channel
from stompbroker.cluster.introduction import Line
from stompbroker.core.engine.agenda import Steps
from stompbroker.node.waiting import none_left, until
from stompbroker.server.reception import Reception
from stompbroker.server.session import Session


def admit(reception: Reception, host: str, client: Line, channel: Channel) -> None:
    channel.stand_in(
        lambda link: reception.open(link, host), client["peer"], client["kind"], client["names"]
    )


async def see_off(reactor: Any, reception: Reception, channels: list[Channel]) -> None:
    """Their node is stopping. They end as its own clients do: drained, and as nobody's crash."""
    sessions = [each.receiver for each in channels if isinstance(each.receiver, Session)]
    if timeout := reception.settings.broker.drain_timeout:
        holders = [session.connection for session in sessions]
        for connection in holders:
            connection.drain()
        await until(
            reactor,
            timeout,
            lambda: none_left(holders, lambda each: not each.closed and each.unsettled()),
        )

    def steps() -> Steps:
        for session in sessions:
            session.leave()
            yield None

    reception.lobby.agenda.spawn(steps())
    reception.lobby.agenda.advance()
