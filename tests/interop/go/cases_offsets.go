package main

import (
	"time"

	"github.com/apache/rocketmq-client-go/v2/consumer"
)

func init() {
	register("offsets.surviveAConsumerRestart", testCase{run: surviveAConsumerRestart})
	register("offsets.surviveABrokerKill", testCase{run: surviveABrokerKill, setup: "exclusive"})
	register("offsets.consumeFromWhere", testCase{run: consumeFromWhere, setup: "expiring"})
	register("offsets.searchByTime", testCase{run: searchByTime})
}

func surviveAConsumerRestart(e *env) {
	topic, group := e.topic(1), unique("group")
	consumeAndLeave(e, group, topic, e.send(topic, numbered("before", 10)...))
	after := e.send(topic, numbered("after", 6)...)
	e.pushConsumer(group, topic, "*").expect(after)
}

func surviveABrokerKill(e *env) {
	topic, group := e.topic(1), unique("group")
	consumeAndLeave(e, group, topic, e.send(topic, numbered("consumed", 10)...))
	waiting := e.send(topic, numbered("waiting", 5)...)
	e.control("await-saved-offsets", "broker-a")
	e.control("kill", "broker-a")
	e.control("start", "broker-a")
	e.awaitWritableQueues(topic, 1)
	e.pushConsumer(group, topic, "*").expect(waiting, e.send(topic, "new"))
}

// consumeAndLeave returns once the broker has the commit, which this client sends one-way.
func consumeAndLeave(e *env, group, topic string, sent []string) {
	client := e.pullConsumer(group, topic, "*")
	sameElements(sent, poll(client, len(sent)))
	ok(client.PersistOffset(ctx, topic))
	eventually(func() {
		witness := e.pullConsumer(group, topic, "*", claim()) // A new one has no cache.
		defer witness.Shutdown()
		equal(int64(len(sent)), must(witness.CurrentOffset(queue(topic, 0))))
	})
	ok(client.Shutdown())
}

// While a queue has its first message, the broker starts a new group there regardless.
// So this fills the 1 MiB segment and waits until it expires: a minute, for a new RocketMQ.
func consumeFromWhere(e *env) {
	topic := e.topic(1)
	e.send(topic, numbered("expired", 3)...)
	e.send(e.topic(1), noise(400_000), noise(400_000), noise(400_000))
	eventuallyWithin(3*patience, func() {
		equal(3, must(e.reader(topic).PullFrom(ctx, queue(topic, 0), 0, 1)).MinOffset)
	})

	e.send(topic, numbered("early", 3)...)
	nextSecond := time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(nextSecond.Add(time.Millisecond)))
	late := e.send(topic, numbered("late", 3)...)
	eventually(func() { equal(9, must(e.reader(topic).PullFrom(ctx, queue(topic, 0), 3, 1)).MaxOffset) })

	timed := e.pushConsumer(unique("group"), topic, "*",
		consumer.WithConsumeFromWhere(consumer.ConsumeFromTimestamp),
		consumer.WithConsumeTimestamp(nextSecond.UTC().Format("20060102150405")))
	timed.expect(late)

	// Nothing shows when this consumer has found the end, so keep sending until it receives.
	last := e.pushConsumer(unique("group"), topic, "*", consumer.WithConsumeFromWhere(consumer.ConsumeFromLastOffset))
	eventually(func() {
		e.send(topic, "live")
		check(len(last.bodies()) > 0, "something arrives")
	})
	for _, body := range last.bodies() {
		equal("live", body)
	}
}

func searchByTime(e *env) {
	topic := e.topic(1)
	for _, body := range numbered("timed", 5) {
		e.send(topic, body)
		time.Sleep(3 * time.Millisecond) // For distinct store times.
	}
	for _, m := range e.read(topic, 5) {
		equal(m.QueueOffset, must(e.reader(topic).OffsetForTimestamp(queue(topic, 0), m.StoreTimestamp)))
	}
}
