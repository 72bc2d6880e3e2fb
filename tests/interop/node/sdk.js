// The SDK, with the enums that its interface needs but its index leaves out.

const enums = require("rocketmq-client-nodejs/proto/apache/rocketmq/v2/definition_pb");

const { Code, FilterType, MessageType, TransactionResolution } = enums;

module.exports = {
  ...require("rocketmq-client-nodejs"),
  Code,
  FilterType,
  MessageType,
  TransactionResolution,
};
