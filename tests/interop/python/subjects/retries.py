"""Messages that come again."""

import time

from checks import equal
from env import Env
from listener import Listener
from messages import FOR_GOOD, bodies, drain, message, receive
from subjects import case


@case()
def after_the_invisible_time(env: Env) -> None:
    topic = env.topic("NORMAL")
    producer, consumer = env.producer(topic), env.simple_consumer(topic)
    for body in ("acked", "extended", "left"):
        producer.send(message(topic, body))
    began = time.monotonic()
    acked, extended, left = receive(consumer, 3, invisible_seconds=2)
    consumer.ack(acked)
    consumer.change_invisible_duration(extended, FOR_GOOD)

    again = drain(consumer, 1)
    assert time.monotonic() - began >= 1.99, "it came early"
    equal(bodies(again), ["left"])
    equal((again[0].message_id, again[0].topic), (left.message_id, topic))
    equal(again[0].delivery_attempt, 2)


@case()
def after_a_shortened_time(env: Env) -> None:
    # Each handle has to lead back to a broker that the consumer is not connected to.
    topic = env.topic("NORMAL", brokers=["broker-b"])
    producer, consumer = env.producer(topic), env.simple_consumer(topic)
    for body in ("acked", "left"):
        producer.send(message(topic, body))
    acked, left = receive(consumer, 2)
    consumer.change_invisible_duration(acked, 2)
    consumer.ack(acked)  # With the handle that the change gave it.
    began = time.monotonic()
    consumer.change_invisible_duration(left, 2)

    again = drain(consumer, 1)
    assert time.monotonic() - began >= 1.99, "it came early"
    equal([(it.body, it.delivery_attempt) for it in again], [(b"left", 2)])


@case()
def end_in_dead_letters(env: Env) -> None:
    topic, group = env.topic("NORMAL"), env.group("-r", "1")
    receipt = env.producer(topic).send(message(topic, "bad", tag="paid"))
    listener = Listener(accepts=lambda _: False)
    env.push_consumer(topic, listener, group)
    listener.wait_for(2)

    [dead] = drain(env.dead_letters(group), 1)
    equal((dead.message_id, dead.body, dead.tag), (receipt.message_id, b"bad", "paid"))
    equal([it.delivery_attempt for it in listener.messages], [1, 2])
    assert listener.times[1] - listener.times[0] >= 0.99, "the retry came early"
