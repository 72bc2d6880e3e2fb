package main

import (
	"slices"
	"strings"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

func init() {
	register("groups.backlogThenLive", testCase{run: backlogThenLive})
	register("groups.rebalanceOnJoinAndLeave", testCase{run: rebalance})
	register("groups.broadcast", testCase{run: broadcast})
	register("ordered.eachKeyInOrder", testCase{run: eachKeyInOrder})
	register("masters.shareATopic", testCase{run: shareATopic, setup: "two-masters"})
	register("tags.nonASCIISubscription", testCase{
		run:        nonASCIISubscription,
		apogeeOnly: "Apogee hashes the tags itself; RocketMQ trusts this client's wrong hashes",
	})
}

func backlogThenLive(e *env) {
	topic := e.topic(4)
	backlog := e.send(topic, numbered("backlog", 200)...)
	m := e.pushConsumer(unique("group"), topic, "*")
	m.expect(backlog)
	m.expect(backlog, e.send(topic, numbered("live", 20)...))
}

// This client never unregisters: the broker learns of the leave from the closed connection.
func rebalance(e *env) {
	topic, group := e.topic(4), unique("group")
	first := e.pushConsumer(group, topic, "*")
	first.awaitQueues(4)
	second := e.pushConsumer(group, topic, "*")
	first.awaitQueues(2)
	second.awaitQueues(2)
	shared := e.send(topic, numbered("shared", 20)...)
	eventually(func() { sameElements(shared, slices.Concat(first.bodies(), second.bodies())) })
	equal(10, len(second.bodies()))

	ok(second.Shutdown())
	first.awaitQueues(4)
	alone := e.send(topic, numbered("alone", 8)...)
	eventually(func() { sameElements(alone, withPrefix("alone", first.bodies())) })
}

func broadcast(e *env) {
	topic, group := e.topic(4), unique("group")
	first := e.pushConsumer(group, topic, "*", consumer.WithConsumerModel(consumer.BroadCasting))
	second := e.pushConsumer(group, topic, "*", consumer.WithConsumerModel(consumer.BroadCasting))
	sent := e.send(topic, numbered("everyone", 12)...)
	first.expect(sent)
	second.expect(sent)
}

func eachKeyInOrder(e *env) {
	topic := e.topic(3)
	keys := []string{"a", "b", "c", "d", "e"}
	client := e.producer(producer.WithQueueSelector(producer.NewHashQueueSelector()))
	for n := range 20 {
		for _, key := range keys {
			must(client.SendSync(ctx, message(topic, numbered(key, 20)[n]).WithShardingKey(key)))
		}
	}
	m := e.pushConsumer(unique("group"), topic, "*", consumer.WithConsumerOrder(true))
	eventually(func() { equal(100, len(m.bodies())) })
	for _, key := range keys {
		sameOrder(numbered(key, 20), withPrefix(key, m.bodies()))
	}
}

func shareATopic(e *env) {
	topic := e.topic(2)
	m := e.pushConsumer(unique("group"), topic, "*")
	m.expect(e.send(topic, numbered("spread", 20)...))
	counts := map[string]int{}
	for _, received := range m.received() {
		counts[received.StoreHost]++
	}
	for _, address := range e.brokers {
		equal(10, counts[address])
	}
}

func nonASCIISubscription(e *env) {
	topic := e.topic(1)
	sendTagged(e, topic, "红色", "蓝色")
	e.pushConsumer(unique("group"), topic, "蓝色").expect([]string{"蓝色"})
}

func withPrefix(prefix string, all []string) []string {
	return slices.DeleteFunc(all, func(body string) bool { return !strings.HasPrefix(body, prefix) })
}
