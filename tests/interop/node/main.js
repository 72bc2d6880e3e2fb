// Lists the Node.js SDK's cases, or runs those that the driver names. A case is a function that a
// file in subjects/ exports: `allFields` in send.js is `send.allFields`. It may have the
// properties `setup`, and `apogeeOnly` for how Apogee is meant to differ from RocketMQ.

const { readdirSync } = require("node:fs");
const path = require("node:path");
const { listen, tell } = require("./protocol");
const { Env } = require("./env");

function allCases() {
  const folder = path.join(__dirname, "subjects");
  const cases = new Map();
  for (const file of readdirSync(folder).sort()) {
    for (const [name, body] of Object.entries(require(path.join(folder, file)))) {
      cases.set(`${path.basename(file, ".js")}.${name}`, body);
    }
  }
  return cases;
}

async function run(body, env) {
  try {
    await body(env).finally(() => env.close());
    return ["pass"];
  } catch (failure) {
    console.error(failure);
    const place = /subjects\/\w+\.js:\d+/.exec(failure.stack) ?? "an unknown line";
    return ["fail", `${String(failure).replace(/\s+/g, " ").slice(0, 600)} at ${place}`];
  }
}

async function main() {
  const cases = allCases();
  if (process.argv[2] === "list") {
    for (const [name, body] of cases) {
      tell(name, body.setup ?? "grpc", body.apogeeOnly ?? "");
    }
    return;
  }
  for (let fields = await listen(); fields; fields = await listen()) {
    const [name, namesrv, , addresses] = fields;
    console.error("===", name);
    tell(...(await run(cases.get(name), new Env(namesrv, addresses))));
  }
}

// The SDK leaves timers behind.
main().then(() => process.exit());
