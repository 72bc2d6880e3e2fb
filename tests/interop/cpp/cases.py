"""The C++ client's one case, through a Python wrapper. driver/runner.py has the protocol."""

import os
import queue
import sys

from rocketmq.client import Message, Producer, PushConsumer  # type: ignore[import-not-found]

PATIENCE_SECONDS = 40
SECRET = "012345678"


def send(namesrv: str, topic: str) -> None:
    producer = Producer(f"producers-{os.getpid()}", timeout=15_000)
    producer.set_namesrv_addr(namesrv)
    producer.set_session_credentials("shop-app", SECRET, "ALIYUN")
    message = Message(topic)
    message.set_body("signed")
    with producer:
        producer.send_sync(message)


def signatures_verify(namesrv: str) -> None:
    topic = f"topic-{os.getpid()}"
    send(namesrv, topic)
    bodies: queue.Queue[bytes] = queue.Queue()
    consumer = PushConsumer(f"group-{os.getpid()}")
    consumer.set_namesrv_addr(namesrv)
    consumer.set_session_credentials("shop-app", SECRET, "ALIYUN")
    consumer.subscribe(topic, lambda message: bodies.put(message.body))
    with consumer:
        assert bodies.get(timeout=PATIENCE_SECONDS) == b"signed"


def main() -> None:
    if sys.argv[1:] == ["list"]:
        print("acl.signaturesVerify", "acl", "RocketMQ 5.5 reads no plain_acl.yml", sep="\t")
        return
    # The client prints to standard output.
    to_driver = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        try:
            signatures_verify(line.split("\t")[1])
            print("pass", file=to_driver, flush=True)
        except Exception as failure:
            print("fail", repr(failure), sep="\t", file=to_driver, flush=True)


main()
