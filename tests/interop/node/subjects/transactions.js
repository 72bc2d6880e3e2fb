// Transactions that the producer decides, at once or when it is asked.

const { equal, until } = require("../checks");
const { bodies, drain, message } = require("../messages");
const { TransactionResolution } = require("../sdk");

exports.commitAndRollback = async (env) => {
  // The verdicts have to find a broker that the producer is not connected to.
  const topic = await env.topic("TRANSACTION", { brokers: ["broker-b"] });
  const undecided = TransactionResolution.TRANSACTION_RESOLUTION_UNSPECIFIED;
  const producer = await env.producer(topic, async () => undecided);
  const [open, rolledBack, committed] = [1, 2, 3].map(() => producer.beginTransaction());
  await producer.send(message(topic, "open"), open);
  await producer.send(message(topic, "rolled back"), rolledBack);
  const receipt = await producer.send(message(topic, "committed"), committed);
  await rolledBack.rollback();
  await committed.commit();

  const got = await drain(await env.simpleConsumer(topic), 1);
  equal(bodies(got), ["committed"]);
  equal(got[0].messageId, receipt.messageId);
};

exports.checksDecide = async (env) => {
  const topic = await env.topic("TRANSACTION");
  const verdicts = { no: TransactionResolution.ROLLBACK, yes: TransactionResolution.COMMIT };
  const asked = new Map();
  const producer = await env.producer(topic, async (half) => {
    asked.set(half.messageId, half);
    return verdicts[half.body.toString()];
  });
  for (const body of Object.keys(verdicts)) {
    const sent = message(topic, body, { tag: "paid" });
    const { messageId } = await producer.send(sent, producer.beginTransaction());
    await until(() => asked.has(messageId), `a check of "${body}"`);
    const half = asked.get(messageId);
    equal([half.topic, half.tag, half.corrupted], [topic, "paid", undefined]);
  }

  equal(bodies(await drain(await env.simpleConsumer(topic), 1)), ["yes"]);
};
