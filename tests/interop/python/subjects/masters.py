"""A topic on two groups of brokers, through the address of one."""

from checks import equal
from env import Env
from listener import Listener
from messages import bodies, message, numbered
from subjects import case


@case()
def one_entry_serves_both(env: Env) -> None:
    topic = env.topic("NORMAL", queues=2, brokers=["broker-a", "broker-b"])
    listener = Listener()
    env.push_consumer(topic, listener)
    producer = env.producer(topic)
    sent = numbered("order", 20)
    for body in sent:
        producer.send(message(topic, body))

    equal(sorted(bodies(listener.wait_for(len(sent)))), sorted(sent))
    rows = [line.split() for line in env.mqadmin("topicStatus", "-t", topic).splitlines()]
    ends = [(row[0], int(row[3])) for row in rows if row and row[0].startswith("broker-")]
    assert all(end > 0 for _, end in ends), ends
    equal([name for name, _ in ends], ["broker-a", "broker-a", "broker-b", "broker-b"])
