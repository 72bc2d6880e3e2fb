"""What operators see of consumers."""

from checks import until
from env import Env
from listener import Listener
from subjects import case


@case(apogee_only="RocketMQ's brokers do not know the clients of its proxy")
def show_their_connections(env: Env) -> None:
    topic, group = env.topic("NORMAL"), env.group()
    simple = env.simple_consumer(topic, group)
    push = env.push_consumer(topic, Listener(), group)

    def shows(*phrases: str) -> bool:
        listing = env.mqadmin("consumerConnection", "-g", group)
        return all(phrase in listing for phrase in phrases)

    until(lambda: shows(simple.client_id, push.client_id, "PYTHON", topic), "both consumers")
    simple.shutdown()
    until(lambda: shows(push.client_id) and not shows(simple.client_id), "one to be gone")
