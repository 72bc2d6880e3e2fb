// What operators see of consumers.

const { until } = require("../checks");
const { Listener } = require("../listener");
const { message } = require("../messages");

exports.showTheirConnections = async (env) => {
  const topic = await env.topic("NORMAL");
  const group = await env.group();
  const simple = await env.simpleConsumer(topic, { group });
  const listener = new Listener();
  const push = await env.pushConsumer(topic, listener, { group });
  // Shut down before its first poll, a push consumer would start polling all the same.
  await (await env.producer(topic)).send(message(topic, "hello"));
  await listener.waitFor(1);
  const shows = async (...phrases) => {
    const listing = await env.mqadmin("consumerConnection", "-g", group);
    return phrases.every((it) => listing.includes(it));
  };

  await until(() => shows(simple.clientId, push.clientId, topic), "both consumers");
  await simple.shutdown();
  const onlyPush = async () => (await shows(push.clientId)) && !(await shows(simple.clientId));
  await until(onlyPush, "one to be gone");
};
exports.showTheirConnections.apogeeOnly = "RocketMQ's brokers do not know the clients of its proxy";
