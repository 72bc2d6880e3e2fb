// Making messages, and taking them from a simple consumer.

const { PATIENCE_MILLIS, assert } = require("./checks");

// An invisible time in milliseconds that no case outlasts.
const FOR_GOOD = 600_000;

function message(topic, body, fields = {}) {
  return { topic, body: Buffer.from(body), ...fields };
}

function numbered(prefix, count) {
  return Array.from({ length: count }, (_, n) => `${prefix}-${n}`);
}

function bodies(messages) {
  return messages.map((it) => it.body.toString());
}

/** At least `count` messages. It asks for more, so that one too many shows. */
async function receive(consumer, count, { invisibleMillis = FOR_GOOD, ack = false } = {}) {
  const received = [];
  const deadline = Date.now() + PATIENCE_MILLIS;
  while (received.length < count) {
    assert(Date.now() < deadline, `only ${received.length} of ${count} messages came`);
    for (const it of await consumer.receive(32, invisibleMillis)) {
      assert(!it.corrupted, "the SDK does not accept the digest");
      received.push(it);
      if (ack) {
        await consumer.ack(it);
      }
    }
  }
  return received;
}

function drain(consumer, count) {
  return receive(consumer, count, { ack: true });
}

module.exports = { FOR_GOOD, bodies, drain, message, numbered, receive };
