// Normal messages.

const { randomBytes } = require("node:crypto");
const { assert, equal, refused } = require("../checks");
const { unique } = require("../env");
const { bodies, drain, message, numbered } = require("../messages");
const { errand } = require("../protocol");
const { Code, MessageType, UserAgent } = require("../sdk");

exports.allFields = async (env) => {
  const topic = await env.topic("NORMAL");
  const sent = message(topic, randomBytes(1 << 20), {
    tag: "paid",
    keys: ["first", "second"],
    properties: new Map(Object.entries({ 城市: "杭州", amount: "12" })),
  });
  const producer = await env.producer(topic);
  const began = new Date();
  const receipt = await producer.send(sent);
  equal(receipt.offset, 0);

  const [got] = await drain(await env.simpleConsumer(topic), 1);
  assert(got.body.equals(sent.body), "the body differs");
  for (const field of ["topic", "tag", "keys", "properties"]) {
    equal(got[field], sent[field]);
  }
  equal([got.messageId, got.offset, got.deliveryAttempt], [receipt.messageId, 0, 1]);
  equal(got.bornHost, UserAgent.INSTANCE.hostname);
  assert(began <= got.bornTimestamp && got.bornTimestamp <= new Date(), `${got.bornTimestamp}`);
};

exports.manyAtOnce = async (env) => {
  const topic = await env.topic("NORMAL");
  const producer = await env.producer(topic);
  const sent = numbered("order", 40);
  const receipts = await Promise.all(sent.map((body) => producer.send(message(topic, body))));

  const got = await drain(await env.simpleConsumer(topic), sent.length);
  const inQueueOrder = [];
  receipts.forEach((it, n) => {
    inQueueOrder[it.offset] = sent[n];
  });
  equal(bodies(got), inQueueOrder);
};

exports.needsATopicOfItsKind = async (env) => {
  const topic = await env.topic("FIFO");
  const producer = await env.producer(topic);
  await refused(Code.TOPIC_NOT_FOUND, producer.send(message(unique("absent"), "lost")));
  // The SDK itself refuses other kinds than the route names.
  const receipt = await producer.send(message(topic, "first", { messageGroup: "customer" }));
  equal(receipt.messageQueue.acceptMessageTypesList, [MessageType.FIFO]);
};

exports.fromARemotingClient = async (env) => {
  const topic = await env.topic("");
  const codecs = ["NONE", "ZLIB", "LZ4", "ZSTD"];
  const ids = await errand("remoting", "send", topic, ...codecs);

  const got = await drain(await env.simpleConsumer(topic), codecs.length);
  equal(bodies(got), ["short", ...Array(3).fill("tea ".repeat(5000))]);
  got.forEach((it, n) => {
    equal([it.messageId, it.tag, it.messageGroup], [ids[n], codecs[n], "customer"]);
    equal([it.keys, [...it.properties]], [["first", "second"], [["城市", "杭州"]]]);
  });
};
exports.fromARemotingClient.apogeeOnly =
  "RocketMQ's proxy hands on compressed bodies as if they were GZIP";
