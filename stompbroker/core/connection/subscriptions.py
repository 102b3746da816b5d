"""One connection's subscriptions: making them, ending them, and finding them for an ACK."""

from collections.abc import Generator, Iterable, Iterator

from stompbroker.core.broker import Broker
from stompbroker.core.connection.durables import Durables
from stompbroker.core.connection.rights import Rights
from stompbroker.core.connection.routes import Routes
from stompbroker.core.delivery.browser import Browser
from stompbroker.core.delivery.catch_up import CatchingUp
from stompbroker.core.delivery.peer import Peer
from stompbroker.core.delivery.pull import Pull
from stompbroker.core.delivery.queue import returns
from stompbroker.core.delivery.queue.queue import Queue
from stompbroker.core.delivery.queue_subscription import QueueSubscription
from stompbroker.core.delivery.stream import Streaming
from stompbroker.core.delivery.subscription import Subscription
from stompbroker.core.delivery.topic_subscription import TopicSubscription
from stompbroker.core.delivery.window import Delivery
from stompbroker.core.engine.agenda import Steps, Wait
from stompbroker.core.errors import Refused, quoted
from stompbroker.core.headers.address import durable_address
from stompbroker.core.headers.subscribe import Options, durable_name
from stompbroker.core.headers.values import required
from stompbroker.core.ports.declaration import AUTO_DELETE, Declaration
from stompbroker.core.registry.directory import joined


class SubscriptionTable:
    def __init__(self, broker: Broker, peer: Peer, rights: Rights, routes: Routes) -> None:
        self._broker = broker
        self._joins = broker.directory.joins
        self._peer = peer
        self._rights = rights
        self._routes = routes
        self.durables = Durables(broker, peer, rights)
        self.by_number: dict[str, Subscription] = {}
        self._by_id: dict[str, Subscription] = {}
        self._made = 0

    def with_id(self, name: str) -> Subscription | None:
        return self._by_id.get(name)

    def subscribe(self, options: Options) -> Generator[Wait | None, None, Subscription]:
        """The subscription takes nothing until it is started."""
        limits = self._broker.settings.limits
        if options.id in self._by_id:
            raise Refused(f"subscription id {quoted(options.id or '')} is already in use")
        if len(self.by_number) >= limits.max_subscriptions:
            raise Refused(f"more subscriptions than max_subscriptions ({limits.max_subscriptions})")
        for name in options.needs_rights_to:
            self._rights.check_subscribe(name)
        if options.durable_name is not None and options.addresses[0].kind == "topic":
            queue = yield from self.durables.resume(options, options.durable_name)
            subscription = self._make(options, durable=True)
            self._joins.join(subscription, queue)
            yield from joined(queue)
            return subscription
        if options.durable_name is not None:
            self._peer.forgive()
        if options.declaration is not None:
            return (yield from self._subscribe_to_declared(options, options.declaration))
        subscription = self._make(options, durable=False)
        for name in options.addresses:
            if not name.wildcard:
                self._joins.join(subscription, self._routes.open(name))
            elif isinstance(subscription, QueueSubscription):
                yield from self._broker.pools.add(subscription, name)
            yield None
        yield from self._joins.add_wildcards(subscription)
        return subscription

    def _subscribe_to_declared(
        self, options: Options, declaration: Declaration
    ) -> Generator[Wait | None, None, Subscription]:
        """It joins before any other work can run, since a queue may go with its last consumer."""
        directory, source = self._broker.directory, options.source
        if source is not None and not source.wildcard:
            directory.open(source)
        queue = directory.declare(options.addresses[0], declaration)
        subscription = self._make(options, durable=False)
        self._joins.join(subscription, queue)
        if source is not None:
            yield from directory.feeds.bind(queue, source)
        yield from joined(queue)
        return subscription

    def _make(self, options: Options, durable: bool) -> Subscription:
        self._made += 1
        arguments = self._broker.context, self._peer, str(self._made), options
        subscription: Subscription
        if options.browser and not durable:
            subscription = Browser(*arguments)
        elif durable or options.addresses[0].kind == "queue":
            subscription = QueueSubscription(*arguments, durable)
        elif options.offset is not None:
            subscription = Streaming(*arguments, self._broker.directory.topic_or_stand_in)
        elif options.replay_from is not None or options.replay_after is not None:
            subscription = CatchingUp(*arguments, self._broker.directory.topic_or_stand_in)
        else:
            subscription = TopicSubscription(*arguments)
        self.by_number[subscription.number] = subscription
        if options.id is not None:
            self._by_id[options.id] = subscription
        return subscription

    def check_rights(self) -> Steps:
        """Raises `Refused` for a subscription that could not be made now."""
        for subscription in list(self.by_number.values()):
            for name in subscription.options.needs_rights_to:
                self._rights.check_subscribe(name)
                yield None
            # A virtual topic's queue takes a right that the wildcard for it does not show.
            pools = subscription.pools if isinstance(subscription, QueueSubscription) else ()
            for queue in [queue for pool in pools for queue in pool.joined]:
                if queue.name is not None:
                    self._rights.check_subscribe(queue.name)
                yield None

    def unsubscribe(self, headers: dict[str, str]) -> Steps:
        name = durable_name(headers)
        everyone = self.by_number.values()
        if headers.get("id"):
            ending = [self._by_id[headers["id"]]] if headers["id"] in self._by_id else []
        elif name is not None and not headers.get("destination"):
            ending = [each for each in everyone if each.options.durable_name == name]
        else:
            text = (headers.get("destination") or required(headers, "id")).strip()
            ending = [each for each in everyone if each.options.destination.strip() == text]
        self.stop(ending)
        held = [message for subscription in ending for message in subscription.take_unanswered()]
        yield from returns.give_back(held, "orderly")
        yield from self.detach(ending)
        on_queue = any(each.options.addresses[0].kind == "queue" for each in ending)
        removed = False
        if name is not None and not on_queue:
            address = durable_address(self._peer.client_id or "", name)
            removed = yield from self.durables.remove(address)
        if not ending and not removed:
            self._peer.forgive()

    def stop(self, ending: list[Subscription]) -> None:
        for subscription in ending:
            del self.by_number[subscription.number]
            self._by_id.pop(subscription.options.id or "", None)
            subscription.stop()

    def detach(self, stopped: list[Subscription]) -> Steps:
        """Only after their messages are back, so that groups and exclusivity pass on in order."""
        for subscription in stopped:
            yield from subscription.clean_up()
            if isinstance(subscription, QueueSubscription):
                yield from self._broker.pools.remove(subscription)
            named = list(subscription.joined) if isinstance(subscription, QueueSubscription) else []
            yield from self._joins.remove_reader(subscription)
            for queue in named:
                mortal = isinstance(queue, Queue) and AUTO_DELETE in queue.record.options
                if mortal and not queue.gone and not any(queue.readers.values()):
                    self._broker.directory.delete(queue)
                yield None

    def pull(self, headers: dict[str, str]) -> Pull:
        """The pull does nothing until it is started."""
        name = required(headers, "subscription")
        if name not in self._by_id:
            raise Refused(f"subscription {quoted(name)} does not exist")
        return Pull(self._by_id[name], headers)

    def find_delivery(self, headers: dict[str, str]) -> tuple[Subscription, str] | None:
        """Either header may hold a message-id, or an ack id: a token, a dot, a subscription."""
        for name in ("id", "message-id"):
            token, _, number = headers.get(name, "").partition(".")
            if number:
                subscription = self.by_number.get(number)
                if subscription is not None and token in subscription.held:
                    return subscription, token
            elif token:
                for subscription in self._named_by(headers):
                    if (found := subscription.window.token_for(token)) is not None:
                        return subscription, found
        if "id" not in headers and "message-id" not in headers:
            raise Refused("the id header (message-id before STOMP 1.2) is missing")
        return None

    def unsettled_deliveries(
        self, headers: dict[str, str]
    ) -> Iterator[tuple[Subscription, Delivery]]:
        """All that `id` names, as an ack id or a message-id, also in open transactions."""
        wanted, _, number = headers["id"].partition(".")
        named = [self.by_number[number]] if number in self.by_number else []
        for subscription in named if number else self._named_by(headers):
            window = subscription.window
            for token in [wanted] if number else window.tokens_for(wanted):
                if delivery := window.held.get(token) or window.uncommitted.get(token):
                    yield subscription, delivery

    def _named_by(self, headers: dict[str, str]) -> Iterable[Subscription]:
        """Copies share a message-id, so an ACK for an ended subscription must reach no other."""
        name = headers.get("subscription")
        if not name:
            return self.by_number.values()
        return [self._by_id[name]] if name in self._by_id else []
