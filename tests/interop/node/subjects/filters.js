// Filters. The last message of each case matches, so all the others have been judged.

const { equal } = require("../checks");
const { Listener } = require("../listener");
const { bodies, drain, message } = require("../messages");
const { FilterExpression, FilterType } = require("../sdk");

exports.tags = async (env) => {
  const topic = await env.topic("NORMAL");
  const producer = await env.producer(topic);
  await producer.send(message(topic, "untagged"));
  // "Aa" and "BB" have the same hash code.
  for (const tag of ["BB", "Aa", "new", "paid"]) {
    await producer.send(message(topic, tag, { tag }));
  }

  const listener = new Listener();
  await env.pushConsumer(topic, listener, { wanted: "Aa || paid" });
  equal(bodies(await listener.waitFor(2)), ["Aa", "paid"]);
};

exports.sql = async (env) => {
  const topic = await env.topic("NORMAL");
  const producer = await env.producer(topic);
  for (const body of ["paid 5", "paid 20", "new 30", "paid 100"]) {
    const [tag, amount] = body.split(" ");
    await producer.send(message(topic, body, { tag, properties: new Map([["amount", amount]]) }));
  }

  const wanted = new FilterExpression("TAGS = 'paid' AND amount > 10", FilterType.SQL);
  const consumer = await env.simpleConsumer(topic, { wanted });
  equal(bodies(await drain(consumer, 2)), ["paid 20", "paid 100"]);
};
