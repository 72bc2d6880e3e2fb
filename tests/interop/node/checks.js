// Waiting, and assertions.

const assert = require("node:assert/strict");
const { setTimeout: sleep } = require("node:timers/promises");

const PATIENCE_MILLIS = 40_000;

async function until(holds, what) {
  const deadline = Date.now() + PATIENCE_MILLIS;
  while (!(await holds())) {
    assert(Date.now() < deadline, `waited in vain for ${what}`);
    await sleep(20);
  }
}

function refused(code, call) {
  return assert.rejects(call, { code });
}

module.exports = { PATIENCE_MILLIS, assert, equal: assert.deepEqual, refused, until };
