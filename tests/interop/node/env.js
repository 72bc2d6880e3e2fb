// What a case works with: new topics and groups, and clients that end with it.

const { execFile } = require("node:child_process");
const { PATIENCE_MILLIS, until } = require("./checks");
const { errand } = require("./protocol");
const { BaseClient, Producer, PushConsumer, SimpleConsumer } = require("./sdk");

// That of every account in driver/security.py.
const SECRET = "012345678";

let names = 0;

function unique(prefix) {
  return `${prefix}-${process.pid}-${names++}`;
}

/** Every client enters at broker-a. */
class Env {
  #namesrv;
  #options;
  #clients = [];

  constructor(namesrv, addresses) {
    const byName = new Map(addresses.split(";").map((it) => it.split("=")));
    this.#namesrv = namesrv;
    this.#options = { endpoints: byName.get("broker-a-grpc"), namespace: "" };
  }

  async close() {
    await Promise.all(this.#clients.filter((it) => it.isRunning()).map(stop));
  }

  /** For the clients made from now on. */
  signAs(accessKey, accessSecret = SECRET) {
    this.#options.sessionCredentials = { accessKey, accessSecret };
  }

  async topic(kind, { queues = 1, brokers = ["broker-a"] } = {}) {
    const topic = unique("topic");
    await errand("topic", topic, kind, queues, ...brokers);
    return topic;
  }

  /** Takes options of `updateSubGroup`. */
  async group(...options) {
    const group = unique("group");
    await errand("group", group, ...options);
    return group;
  }

  /** What it prints, which is nothing if it fails. */
  mqadmin(command, ...options) {
    const line = [command, "-n", this.#namesrv, ...options];
    return new Promise((resolve) => {
      execFile(process.env.OWN_MQADMIN, line, { timeout: PATIENCE_MILLIS }, (failure, output) =>
        resolve(failure ? "" : output),
      );
    });
  }

  producer(topic, check) {
    return this.#start(Producer, { topic, checker: check && { check } });
  }

  async simpleConsumer(topic, choices) {
    return this.#start(SimpleConsumer, await this.#subscription(topic, choices));
  }

  async pushConsumer(topic, messageListener, choices) {
    const subscription = await this.#subscription(topic, choices);
    return this.#start(PushConsumer, { ...subscription, messageListener });
  }

  async deadLetters(group) {
    const topic = `%DLQ%${group}`;
    await until(() => this.mqadmin("topicRoute", "-t", topic), topic);
    return this.simpleConsumer(topic);
  }

  async #subscription(topic, { group, wanted = "*" } = {}) {
    const consumerGroup = group ?? (await this.group());
    return { consumerGroup, subscriptions: new Map([[topic, wanted]]) };
  }

  async #start(Kind, options) {
    const client = new Kind({ ...this.#options, ...options });
    this.#clients.push(client);
    await client.startup();
    return client;
  }
}

function stop(client) {
  if (!(client instanceof PushConsumer)) {
    return client.shutdown();
  }
  // Its shutdown stops new polls, and then waits 20 s for the last before it takes its leave.
  client.shutdown().catch(console.error);
  return BaseClient.prototype.shutdown.call(client);
}

module.exports = { Env, unique };
