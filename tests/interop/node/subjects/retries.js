// Messages that come again.

const { assert, equal } = require("../checks");
const { Listener } = require("../listener");
const { FOR_GOOD, bodies, drain, message, receive } = require("../messages");

exports.afterTheInvisibleTime = async (env) => {
  const topic = await env.topic("NORMAL");
  const producer = await env.producer(topic);
  const consumer = await env.simpleConsumer(topic);
  for (const body of ["acked", "extended", "left"]) {
    await producer.send(message(topic, body));
  }
  const began = Date.now();
  const [acked, extended, left] = await receive(consumer, 3, { invisibleMillis: 2000 });
  await consumer.ack(acked);
  await consumer.changeInvisibleDuration(extended, FOR_GOOD);

  const again = await drain(consumer, 1);
  assert(Date.now() - began >= 2000, "it came early");
  equal(bodies(again), ["left"]);
  equal([again[0].messageId, again[0].topic, again[0].deliveryAttempt], [left.messageId, topic, 2]);
};

exports.afterAShortenedTime = async (env) => {
  // Each handle has to lead back to a broker that the consumer is not connected to.
  const topic = await env.topic("NORMAL", { brokers: ["broker-b"] });
  const producer = await env.producer(topic);
  const consumer = await env.simpleConsumer(topic);
  for (const body of ["acked", "left"]) {
    await producer.send(message(topic, body));
  }
  const [acked, left] = await receive(consumer, 2);
  await consumer.changeInvisibleDuration(acked, 2000);
  await consumer.ack(acked); // With the handle that the change gave it.
  const began = Date.now();
  await consumer.changeInvisibleDuration(left, 2000);

  const again = await drain(consumer, 1);
  assert(Date.now() - began >= 2000, "it came early");
  equal(bodies(again), ["left"]);
  equal(again[0].deliveryAttempt, 2);
};

exports.endInDeadLetters = async (env) => {
  const topic = await env.topic("NORMAL");
  const group = await env.group("-r", "1");
  const producer = await env.producer(topic);
  const receipt = await producer.send(message(topic, "bad", { tag: "paid" }));
  const listener = new Listener(() => false);
  await env.pushConsumer(topic, listener, { group });
  await listener.waitFor(2);

  const [dead] = await drain(await env.deadLetters(group), 1);
  equal([dead.messageId, dead.body.toString(), dead.tag], [receipt.messageId, "bad", "paid"]);
  const attempts = listener.messages.map((it) => it.deliveryAttempt);
  equal(attempts, [1, 2]);
};
