"""Message groups, and consumer groups that keep their order."""

from checks import equal
from env import Env
from listener import Listener
from messages import bodies, drain, message, numbered
from subjects import case


@case()
def each_group_in_order(env: Env) -> None:
    topic = env.topic("FIFO", queues=4)
    producer = env.producer(topic)
    sent = {name: numbered(name, 12) for name in ("ann", "bob", "eve")}
    for turn in range(12):
        for name, own in sent.items():
            producer.send(message(topic, own[turn], message_group=name))

    got = drain(env.simple_consumer(topic, env.group("-o", "true")), 36)
    equal({name: bodies(it for it in got if it.message_group == name) for name in sent}, sent)


@case()
def a_failure_holds_back_the_rest(env: Env) -> None:
    topic, group = env.topic("FIFO"), env.group("-o", "true", "-r", "1")
    producer = env.producer(topic)
    listener = Listener(accepts=lambda it: it.body != b"bad")
    env.push_consumer(topic, listener, group)
    for body in ("first", "bad"):
        producer.send(message(topic, body, message_group="customer"))
    # Sent only now, it is not in the SDK's batch, so the broker has to hold it back.
    listener.wait_for(2)
    producer.send(message(topic, "last", message_group="customer"))

    equal(bodies(listener.wait_for(4)), ["first", "bad", "bad", "last"])
    equal(bodies(drain(env.dead_letters(group), 1)), ["bad"])
