package main

import (
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

func init() {
	register("creation.topicOnFirstSend", testCase{run: topicOnFirstSend})
	register("creation.groupAndRetryTopicOnFirstHeartbeat", testCase{run: groupOnFirstHeartbeat})
	register("creation.topicSwitchOff", testCase{run: topicSwitchOff, setup: "strict"})
	register("permissions.readOnlyTopic", testCase{run: readOnlyTopic})
	register("namespaces.keepTopicsAndGroupsApart", testCase{run: namespaces})
}

func topicOnFirstSend(e *env) {
	topic := unique("topic")
	sent := e.send(topic, numbered("first", 8)...)
	e.awaitWritableQueues(topic, 4)
	e.pushConsumer(unique("group"), topic, "*").expect(sent)
}

func groupOnFirstHeartbeat(e *env) {
	group := unique("group")
	e.pushConsumer(group, e.topic(1), "*")
	e.awaitWritableQueues("%RETRY%"+group, 1)
}

func topicSwitchOff(e *env) {
	topic := unique("topic")
	_, err := e.producer().SendSync(ctx, message(topic, "no"))
	check(err != nil, "the send fails")
	e.updateTopic(topic, 1, readWrite)
	equal(0, e.sendMessage(message(topic, "yes")).QueueOffset)
}

func readOnlyTopic(e *env) {
	topic := e.topic(1)
	before := e.send(topic, "before")
	e.updateTopic(topic, 1, readOnly)
	_, err := e.producer().SendSync(ctx, message(topic, "from a newcomer"))
	check(err != nil, "a producer with the new route cannot send")
	sameOrder(before, bodies(e.read(topic, 1)))
}

func namespaces(e *env) {
	topic, group := unique("topic"), unique("group")
	for _, namespace := range []string{"east", "west"} {
		e.updateTopic(namespace+"%"+topic, 1, readWrite)
		must(e.producer(producer.WithNamespace(namespace)).SendSync(ctx, message(topic, namespace)))
	}
	for _, namespace := range []string{"east", "west"} {
		e.pushConsumer(group, topic, "*", consumer.WithNamespace(namespace)).expect([]string{namespace})
		e.awaitWritableQueues("%RETRY%"+namespace+"%"+group, 1)
	}
}
