"""The cluster that most cases share: a shop at work, with something of everything going wrong."""

import json
import math
import threading
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from itertools import count

from console.clients import Consumer, Sent, send
from console.sites import Sites, connect, start_replicas
from harness import Group

_QUEUES = range(2)
_ROUND_SECONDS = 0.4
# Locks and memberships run out unless they are renewed.
_RENEWAL_ROUNDS = 25
_HOUR_MILLIS = 3_600_000
_STUCK_OFFSET = 2


@cache
def the_shop(sites: Sites) -> "Shop":
    return Shop(sites)


class Shop:
    """Two pairs of replicas in the cluster east, which copies `payments` to west.

    `orders` has steady traffic. Of its groups, billing and inventory keep up, shipping never acks
    one message, and analytics is offline. The groups of `payments` have each done something else
    with the message `payment`.
    """

    def __init__(self, sites: Sites) -> None:
        east, west = sites.cluster("east"), sites.cluster("west")
        for cluster in (east, west):
            cluster.start_controllers(1)
        self.a, self.b = (start_replicas(east, name, 2) for name in ("broker-a", "broker-b"))
        self.remote = start_replicas(west, "broker-w", 1).master()
        self.site = sites.console(east)
        self.producer = connect(self.a)
        self._members: list[Consumer] = []
        self._stopping = threading.Event()
        self._acks: defaultdict[int, list[Callable[[], None]]] = defaultdict(list)

        self._fill_catalog(west.namesrv_addr)
        self.payment = self._pay()
        self.reminder = send(
            self.producer, "payments", b"remind", KEYS="invoice-7", TIMER_DELAY_MS=str(_HOUR_MILLIS)
        )
        self._jam()
        self._start_trade()
        sites.stack.callback(self._stop_trade)

    def create_topic(self, topic: str, queues: int = 1) -> None:
        """On broker-a alone."""
        self.site.admin(
            f"updateTopic -b {self.a.master().address} -t {topic} -r {queues} -w {queues}"
        )

    def member(self, consumer: Consumer) -> Consumer:
        consumer.join()
        self._members.append(consumer)
        return consumer

    def absentee(self, group: str, topic: str) -> Consumer:
        """A group with an offset in the first queue on broker-a, and no member."""
        self.site.admin(f"updateSubGroup -c east -g {group}")
        consumer = Consumer(self.producer, group, "", topic)
        consumer.commit(0, 0)
        return consumer

    def _fill_catalog(self, west: str) -> None:
        for command in (
            "updateTenant --tenant acme --adminKeys acme-ops",
            "updateNamespace --tenant acme --namespace web",
            "setPolicy --namespace web retentionTime=30d publishRate=200/s",
            *(f"updateTopic -c east -t {it} -r 2 -w 2" for it in ("orders", "web%carts")),
            "setPolicy -t web%carts ttl=5m",
            f"updateRemoteCluster --cluster west --namesrv {west}",
        ):
            self.site.admin(command)
        self.create_topic("payments")
        self.site.admin("setPolicy -t payments replicationClusters=east,west")

    def _pay(self) -> Sent:
        def member(group: str, host: int, expression: str = "*") -> Consumer:
            client_id = f"10.0.4.{host}@{group}"
            return self.member(Consumer(connect(self.a), group, client_id, "payments", expression))

        self.absentee("audit", "payments")
        member("refunds", 11, "refund").commit(0, 0)
        member("mailer", 12, "card").commit(0, 0)
        member("mailer", 13, "refund")
        body = json.dumps({"order": 1042, "amount": "86.50", "currency": "CNY"}, indent=2).encode()
        payment = send(self.producer, "payments", body, TAGS="card", KEYS="order-1042")
        for host, (group, level) in enumerate({"ledger": 0, "receipts": 17, "loyalty": -1}.items()):
            consumer = member(group, 20 + host)
            end = consumer.pull(0, 0)
            if level:
                consumer.fail(payment, level)
            consumer.commit(0, end)
        checker = Consumer(connect(self.a), "fraud-check", "10.0.4.30@fraud", "payments")
        checker.kind = "CONSUME_POP"
        self.member(checker).pop(0)
        return payment

    def _jam(self) -> None:
        """The group sorter hangs on a message in queue 1, while an older one waits in queue 0."""
        self.create_topic("parcels", queues=2)
        sorter = self.member(Consumer(connect(self.a), "sorter", "10.0.6.1@sorter", "parcels"))
        for queue in (0, 1, 1):
            sorter.commit(queue, 0)
            send(self.producer, "parcels", b"parcel", queue)
        sorter.pull(1, 0)

    def _start_trade(self) -> None:
        def members(group: str, host: int) -> list[Consumer]:
            client_id = f"10.0.3.{host}@{group}"
            return [Consumer(connect(it), group, client_id, "orders") for it in (self.a, self.b)]

        self.absentee("analytics", "orders")
        self._pullers = members("billing", 17) + members("inventory", 24)
        self._poppers = members("shipping", 31)
        for popper in self._poppers:
            popper.kind = "CONSUME_POP"
            self.member(popper)
        for puller in self._pullers:
            self.member(puller).own([self.a.name, self.b.name], _QUEUES)
        self._trader = threading.Thread(target=self._trade, args=([self.a, self.b],))
        self._trader.start()

    def _stop_trade(self) -> None:
        self._stopping.set()
        self._trader.join()

    def _trade(self, brokers: list[Group]) -> None:
        producers = [connect(it) for it in brokers]
        orders = count(2000)
        offsets = {(index, queue): 0 for index in range(len(self._pullers)) for queue in _QUEUES}
        for turn in count():
            if turn % _RENEWAL_ROUNDS == 0:
                self._renew()
            for _ in range(round(9 + 4 * math.sin(turn / 14) + 2 * math.sin(turn / 5))):
                order = next(orders)
                body = json.dumps({"order": order, "items": ["tea", "cup"]}).encode()
                producer, queue = producers[order % 2], order // 2 % len(_QUEUES)
                send(producer, "orders", body, queue, TAGS="placed", KEYS=f"order-{order}")
            for (index, queue), offset in offsets.items():
                self._pullers[index].commit(queue, offset)
                offsets[index, queue] = self._pullers[index].pull(queue, offset)
            self._ship(turn)
            if self._stopping.wait(_ROUND_SECONDS):
                return

    def _renew(self) -> None:
        for member in list(self._members):
            member.join()
            if member.group == "inventory":
                member.lock(_QUEUES)

    def _ship(self, turn: int) -> None:
        """Most are acked at once, and some after a few rounds."""
        for popper in self._poppers:
            for queue in _QUEUES:
                for offset, handle in popper.pop(queue):
                    if (popper.connection.broker, queue, offset) != ("broker-a", 1, _STUCK_OFFSET):
                        delay = (0, 0, 0, 0, 1, 0, 0, 1, 0, 2, 0, 5)[offset % 12]
                        self._acks[turn + delay].append(partial(popper.ack, queue, offset, handle))
        for ack in self._acks.pop(turn, []):
            ack()
