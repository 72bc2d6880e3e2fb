"""Delivery timestamps, which this SDK sends in whole seconds."""

import time

from checks import equal
from env import Env
from messages import bodies, drain, message
from subjects import case


@case()
def not_early_nor_once_recalled(env: Env) -> None:
    topic = env.topic("DELAY")
    producer, consumer = env.producer(topic), env.simple_consumer(topic)
    # This also keeps a cold server's first send out of the time that the recall has.
    producer.send(message(topic, "overdue", delivery_timestamp=int(time.time()) - 60))
    equal(bodies(drain(consumer, 1)), ["overdue"])

    due = int(time.time()) + 5
    recalled = producer.send(message(topic, "recalled", delivery_timestamp=due - 1))
    equal(producer.recall_message(topic, recalled.recall_handle), recalled.message_id)
    kept = producer.send(message(topic, "kept", delivery_timestamp=due))

    got = drain(consumer, 1)
    # RocketMQ's timers go off up to a second early.
    assert time.time() >= due - 1, f"it came {due - time.time()} s early"
    equal(bodies(got), ["kept"])
    equal((got[0].message_id, got[0].delivery_timestamp), (kept.message_id, due * 1000))
