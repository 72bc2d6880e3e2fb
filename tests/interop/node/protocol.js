// This end of the lines that driver/runner.py describes.

const { writeSync } = require("node:fs");
const { createInterface } = require("node:readline");

const fromDriver = createInterface({ input: process.stdin })[Symbol.asyncIterator]();

// Whatever else prints goes to the log.
process.stdout.write = process.stderr.write.bind(process.stderr);

function tell(...fields) {
  writeSync(process.stdout.fd, `${fields.join("\t")}\n`);
}

/** Undefined once the driver has no more to say. */
async function listen() {
  return (await fromDriver.next()).value?.split("\t");
}

/** Returns the lines of its output. */
async function errand(...fields) {
  tell(...fields);
  return (await listen()).slice(2);
}

module.exports = { errand, listen, tell };
