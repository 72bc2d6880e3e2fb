// Signatures and permissions.

const { equal, refused } = require("../checks");
const { Listener } = require("../listener");
const { bodies, drain, message } = require("../messages");
const { Code } = require("../sdk");

exports.theRightKeyWorks = async (env) => {
  const topic = await env.topic("NORMAL", { brokers: ["broker-b"] });
  env.signAs("shop-app");
  const listener = new Listener();
  await env.pushConsumer(topic, listener);
  await (await env.producer(topic)).send(message(topic, "signed"));
  equal(bodies(await drain(await env.simpleConsumer(topic), 1)), ["signed"]);
  equal(bodies(await listener.waitFor(1)), ["signed"]);
};

exports.othersAreRefused = async (env) => {
  const topic = await env.topic("NORMAL");
  // A producer that is given the topic at its start would spend seconds on trying again.
  const send = async (body) => (await env.producer()).send(message(topic, body));
  await refused(Code.UNAUTHORIZED, send("unsigned"));
  env.signAs("shop-app", "not the secret");
  await refused(Code.UNAUTHORIZED, send("wrong key"));
  env.signAs("observer");
  await refused(Code.FORBIDDEN, send("may only read"));

  env.signAs("shop-app");
  equal((await send("signed")).offset, 0);
};

for (const body of Object.values(exports)) {
  Object.assign(body, { setup: "grpc-acl", apogeeOnly: "RocketMQ 5.5 reads no plain_acl.yml" });
}
