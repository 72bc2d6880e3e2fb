// Delivery timestamps.

const { assert, equal } = require("../checks");
const { bodies, drain, message } = require("../messages");

exports.notEarlyNorOnceRecalled = async (env) => {
  // The recall has to find a broker that the producer is not connected to.
  const topic = await env.topic("DELAY", { brokers: ["broker-b"] });
  const producer = await env.producer(topic);
  const consumer = await env.simpleConsumer(topic);
  const send = (body, millis) =>
    producer.send(message(topic, body, { deliveryTimestamp: new Date(millis) }));
  // This also keeps a cold server's first send out of the time that the recall has.
  await send("overdue", Date.now() - 60_000);
  equal(bodies(await drain(consumer, 1)), ["overdue"]);

  const due = Date.now() + 4500;
  const recalled = await send("recalled", due - 1000);
  const receipt = await producer.recallMessage(topic, recalled.recallHandle);
  equal(receipt.messageId, recalled.messageId);
  const kept = await send("kept", due);

  const got = await drain(consumer, 1);
  // RocketMQ's timers go off up to a second early.
  assert(Date.now() >= due - 1000, `it came ${due - Date.now()} ms early`);
  equal(bodies(got), ["kept"]);
  equal([got[0].messageId, got[0].deliveryTimestamp], [kept.messageId, new Date(due)]);
};
