"""Transactions that the producer decides, at once or when it is asked."""

from checks import equal, until
from env import Env
from messages import bodies, drain, message
from sdk import Message, TransactionResolution
from subjects import case


@case()
def commit_and_rollback(env: Env) -> None:
    topic = env.topic("TRANSACTION")
    undecided = TransactionResolution.TRANSACTION_RESOLUTION_UNSPECIFIED
    producer = env.producer(topic, check=lambda _: undecided)
    opened = {body: producer.begin_transaction() for body in ("open", "rolled back", "committed")}
    receipts = {body: producer.send(message(topic, body), it) for body, it in opened.items()}
    opened["rolled back"].rollback()
    opened["committed"].commit()

    got = drain(env.simple_consumer(topic), 1)
    equal(bodies(got), ["committed"])
    equal(got[0].message_id, receipts["committed"].message_id)


@case()
def checks_decide(env: Env) -> None:
    # The check has to find its way to a producer that is connected to another broker.
    topic = env.topic("TRANSACTION", brokers=["broker-b"])
    verdicts = {b"no": TransactionResolution.ROLLBACK, b"yes": TransactionResolution.COMMIT}
    asked: dict[str, Message] = {}

    def check(half: Message) -> int:
        asked[half.message_id] = half
        return int(verdicts[half.body])

    producer = env.producer(topic, check=check)
    for body in verdicts:
        producer.send(message(topic, body, tag="paid"), producer.begin_transaction())
    until(lambda: len(asked) == len(verdicts), "a check of each")

    equal({(it.topic, it.tag, it.corrupted) for it in asked.values()}, {(topic, "paid", False)})
    equal(bodies(drain(env.simple_consumer(topic), 1)), ["yes"])
