"""Signatures and permissions."""

from checks import equal, refused
from env import Env
from listener import Listener
from messages import bodies, drain, message
from sdk import Code
from subjects import case

_acl_case = case("grpc-acl", apogee_only="RocketMQ 5.5 reads no plain_acl.yml")


@_acl_case
def the_right_key_works(env: Env) -> None:
    topic = env.topic("NORMAL", brokers=["broker-b"])
    env.sign_as("shop-app")
    listener = Listener()
    env.push_consumer(topic, listener)
    env.producer(topic).send(message(topic, "signed"))
    equal(bodies(drain(env.simple_consumer(topic), 1)), ["signed"])
    equal(bodies(listener.wait_for(1)), ["signed"])


@_acl_case
def others_are_refused(env: Env) -> None:
    topic = env.topic("NORMAL")
    with refused(Code.UNAUTHORIZED):
        env.producer().send(message(topic, "unsigned"))
    env.sign_as("shop-app", secret="not the secret")
    with refused(Code.UNAUTHORIZED):
        env.producer().send(message(topic, "wrong key"))
    env.sign_as("observer")
    with refused(Code.FORBIDDEN):
        env.producer().send(message(topic, "may only read"))

    env.sign_as("shop-app")
    equal(env.producer().send(message(topic, "signed")).offset, 0)
