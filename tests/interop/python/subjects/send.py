"""Normal messages."""

import random
import time

from checks import PATIENCE_SECONDS, equal, refused
from env import Env, unique
from messages import bodies, drain, message, numbered
from protocol import errand
from sdk import Code
from subjects import case


@case()
def all_fields(env: Env) -> None:
    topic = env.topic("NORMAL")
    sent = message(topic, random.randbytes(1 << 20), tag="paid")
    sent.keys = "first"  # Each assignment adds one.
    sent.keys = "second"
    sent.add_property("城市", "杭州")
    sent.add_property("amount", "12")
    producer = env.producer(topic)
    began = int(time.time())  # The SDK drops fractions of a second.
    receipt = producer.send(sent)
    equal((receipt.message_id, receipt.offset), (sent.message_id, 0))

    [got] = drain(env.simple_consumer(topic), 1)
    for field in ("topic", "message_id", "message_type", "body", "tag", "keys", "properties"):
        equal(getattr(got, field), getattr(sent, field))
    equal((got.born_host, got.delivery_attempt, got.corrupted), ("127.0.0.1", 1, False))
    assert began <= got.born_timestamp / 1000 <= time.time(), got.born_timestamp


@case()
def many_at_once(env: Env) -> None:
    topic = env.topic("NORMAL", queues=4)
    producer = env.producer(topic)
    sent = numbered("order", 40)
    futures = [producer.send_async(message(topic, body)) for body in sent]
    receipts = [future.result(PATIENCE_SECONDS) for future in futures]

    got = drain(env.simple_consumer(topic), len(sent))
    ids = [it.message_id for it in receipts]
    equal({it.message_id: it.body.decode() for it in got}, dict(zip(ids, sent, strict=True)))
    # Among so many, some digests begin with a zero, which SDKs spell differently.
    equal(bodies(it for it in got if it.corrupted), [])


@case()
def needs_a_topic_of_its_kind(env: Env) -> None:
    producer = env.producer()
    with refused(Code.TOPIC_NOT_FOUND):
        producer.send(message(unique("absent"), "lost"))
    # The SDK itself refuses other kinds than the route names.
    topic = env.topic("FIFO")
    receipt = producer.send(message(topic, "first", message_group="customer"))
    equal(receipt.message_queue.accept_message_types_desc(), "FIFO")


@case(apogee_only="RocketMQ's proxy hands on compressed bodies as if they were GZIP")
def from_a_remoting_client(env: Env) -> None:
    topic = env.topic("")
    codecs = ["NONE", "ZLIB", "LZ4", "ZSTD"]
    ids = errand("remoting", "send", topic, *codecs)

    got = drain(env.simple_consumer(topic), len(codecs))
    equal([(it.message_id, it.tag) for it in got], list(zip(ids, codecs, strict=True)))
    equal(bodies(got), ["short", *["tea " * 5000] * 3])
    for it in got:
        equal((it.keys, it.message_group, it.corrupted), ({"first", "second"}, "customer", False))
        equal(it.properties, {"城市": "杭州"})
