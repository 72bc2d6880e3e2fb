// A push consumer's listener that records what it is given.

const { until } = require("./checks");
const { ConsumeResult } = require("./sdk");

class Listener {
  messages = [];
  #accepts;

  constructor(accepts = () => true) {
    this.#accepts = accepts;
  }

  async consume(message) {
    this.messages.push(message);
    return (await this.#accepts(message)) ? ConsumeResult.SUCCESS : ConsumeResult.FAILURE;
  }

  async waitFor(count) {
    await until(() => this.messages.length >= count, `${count} deliveries`);
    return [...this.messages];
  }
}

module.exports = { Listener };
