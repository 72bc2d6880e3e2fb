"""Filters. The last message of each case matches, so all the others have been judged."""

from checks import equal
from env import Env
from listener import Listener
from messages import bodies, drain, message
from sdk import FilterExpression, FilterType
from subjects import case


@case()
def tags(env: Env) -> None:
    topic = env.topic("NORMAL")
    producer = env.producer(topic)
    producer.send(message(topic, "untagged"))
    # "Aa" and "BB" have the same hash code.
    for tag in ("BB", "Aa", "new", "paid"):
        producer.send(message(topic, tag, tag=tag))

    consumer = env.simple_consumer(topic, wanted=FilterExpression("Aa || paid"))
    equal(bodies(drain(consumer, 2)), ["Aa", "paid"])


@case()
def sql(env: Env) -> None:
    topic = env.topic("NORMAL")
    producer = env.producer(topic)
    for tag, amount in [("paid", 5), ("paid", 20), ("new", 30), ("paid", 100)]:
        order = message(topic, f"{tag} {amount}", tag=tag)
        order.add_property("amount", str(amount))
        producer.send(order)

    listener = Listener()
    wanted = FilterExpression("TAGS = 'paid' AND amount > 10", FilterType.SQL)
    env.push_consumer(topic, listener, wanted=wanted)
    equal(sorted(bodies(listener.wait_for(2))), ["paid 100", "paid 20"])
