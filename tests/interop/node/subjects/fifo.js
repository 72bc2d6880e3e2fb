// Message groups, and consumer groups that keep their order.

const { equal } = require("../checks");
const { Listener } = require("../listener");
const { bodies, drain, message, numbered } = require("../messages");

exports.eachGroupInOrder = async (env) => {
  const topic = await env.topic("FIFO", { queues: 4 });
  const producer = await env.producer(topic);
  const names = ["ann", "bob", "eve"];
  const sendInTurn = async (messageGroup) => {
    for (const body of numbered(messageGroup, 12)) {
      await producer.send(message(topic, body, { messageGroup }));
    }
  };
  await Promise.all(names.map(sendInTurn));

  const group = await env.group("-o", "true");
  const got = await drain(await env.simpleConsumer(topic, { group }), 36);
  for (const name of names) {
    equal(bodies(got.filter((it) => it.messageGroup === name)), numbered(name, 12));
  }
};

// With RocketMQ's usual retry policy, which it cannot read, the SDK makes only one attempt.
exports.aFailureIsSetAside = async (env) => {
  const topic = await env.topic("FIFO");
  const group = await env.group("-o", "true", "-r", "0");
  const producer = await env.producer(topic);
  const send = (body) => producer.send(message(topic, body, { messageGroup: "customer" }));
  const listener = new Listener((it) => it.body.toString() !== "bad");
  await env.pushConsumer(topic, listener, { group });
  await send("first");
  await send("bad");
  // Sent only now, it is not in the SDK's batch, so the broker has to free the queue for it.
  await listener.waitFor(2);
  await send("last");

  equal(bodies(await listener.waitFor(3)), ["first", "bad", "last"]);
  equal(bodies(await drain(await env.deadLetters(group), 1)), ["bad"]);
};
