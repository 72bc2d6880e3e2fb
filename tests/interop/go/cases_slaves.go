package main

import (
	"slices"

	"github.com/apache/rocketmq-client-go/v2/primitive"
)

const master, slave = "broker-a", "broker-a-2"

func init() {
	register("slaves.aSyncMasterSaysWhenItHasNoSlave", testCase{
		run: aSyncMasterSaysWhenItHasNoSlave, setup: "sync-slave",
		apogeeOnly: "without a slave, RocketMQ 5 waits and says FLUSH_SLAVE_TIMEOUT",
	})
	register("slaves.aConsumerGoesOnFromTheSlave", testCase{run: aConsumerGoesOnFromTheSlave, setup: "async-slave"})
}

func aSyncMasterSaysWhenItHasNoSlave(e *env) {
	topic, sender := e.topic(1), e.producer()
	send := func() primitive.SendStatus { return must(sender.SendSync(ctx, message(topic, "hello"))).Status }
	equal(primitive.SendOK, send())
	e.control("kill", slave)
	eventually(func() { equal(primitive.SendSlaveNotAvailable, send()) })
	e.control("start", slave)
	e.control("await-caught-up", slave)
	equal(primitive.SendOK, send())
}

// This client reads and commits offsets only at a master. So a consumer can go on from a slave,
// but cannot start there, and commits what it consumed there once the master is back.
func aConsumerGoesOnFromTheSlave(e *env) {
	topic, group := e.topic(1), unique("group")
	before := e.send(topic, numbered("before", 10)...)
	e.control("await-topics", slave)
	running := e.pushConsumer(group, topic, "*")
	running.expect(before)
	running.Suspend()
	waiting := e.send(topic, numbered("waiting", 50)...) // More than the pull under way can take.
	e.control("await-caught-up", slave)
	e.control("kill", master)

	// It polls for routes every 30 s, which no option changes.
	running.Resume()
	eventuallyWithin(2*patience, func() { sameElements(slices.Concat(before, waiting), running.bodies()) })

	e.control("start", master)
	e.awaitWritableQueues(topic, 1)
	e.senders[topic] = e.producer() // The old one has polled too, and knows no master.
	running.expect(before, waiting, e.send(topic, numbered("after", 10)...))
}
