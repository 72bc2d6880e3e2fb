// A topic on two groups of brokers, through the address of one.

const { equal } = require("../checks");
const { Listener } = require("../listener");
const { bodies, message, numbered } = require("../messages");

exports.oneEntryServesBoth = async (env) => {
  // The SDK names only the first queue of each broker.
  const topic = await env.topic("NORMAL", { brokers: ["broker-a", "broker-b"] });
  const listener = new Listener();
  await env.pushConsumer(topic, listener);
  const producer = await env.producer(topic);
  const sent = numbered("order", 20);
  for (const body of sent) {
    await producer.send(message(topic, body));
  }

  equal(bodies(await listener.waitFor(sent.length)).sort(), sent.sort());
  const status = await env.mqadmin("topicStatus", "-t", topic);
  const rows = [...status.matchAll(/^(broker-\w) +0 +0 +(\d+)/gm)];
  const ends = Object.fromEntries(rows.map((row) => row.slice(1)));
  equal(ends, { "broker-a": "10", "broker-b": "10" });
};
