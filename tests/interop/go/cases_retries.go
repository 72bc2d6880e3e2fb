package main

import (
	"time"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

func init() {
	register("retries.backOffUntilSuccess", testCase{run: backOffUntilSuccess, setup: quick})
	register("retries.deadLetterAfterTheMaximum", testCase{run: deadLetterAfterTheMaximum, setup: quick})
	register("retries.orderlyConsumerHoldsTheQueueAndThenGivesUp", testCase{run: orderlyGivesUp, setup: quick})
}

func backOffUntilSuccess(e *env) {
	topic := e.topic(1)
	member := failing(e, retryingGroup(e, topic), topic, consumer.ConsumeRetryLater, func(m *primitive.MessageExt) bool {
		return string(m.Body) == "hard" && m.ReconsumeTimes < 2
	})
	sent := e.sendMessage(message(topic, "hard").WithTag("tag"))
	e.send(topic, "easy")

	tries := member.awaitDeliveries("hard", 3)
	for n, try := range tries {
		equal(int32(n), try.reconsumeTimes)
		sameOrder([]string{topic, "tag", sent.MsgID}, []string{try.Topic, try.GetTags(), try.MsgId})
	}
	notBefore(tries[0].at.Add(levelDelay(3)), tries[1].at)
	notBefore(tries[1].at.Add(levelDelay(4)), tries[2].at)
	member.awaitDeliveries("easy", 1)
}

func deadLetterAfterTheMaximum(e *env) {
	topic := e.topic(1)
	group := retryingGroup(e, topic)
	member := failing(e, group, topic, consumer.ConsumeRetryLater, isPoison, consumer.WithMaxReconsumeTimes(1))
	sent := e.sendMessage(message(topic, "poison"))

	dead := deadLetter(e, group)
	sameOrder([]string{"poison", sent.MsgID, topic}, []string{string(dead.Body), dead.MsgId, dead.GetProperty("RETRY_TOPIC")})
	equal(2, dead.ReconsumeTimes)
	member.expect([]string{"poison", "poison"})
}

// This client tries once more than Java's does, and then sends the message back with level -1.
func orderlyGivesUp(e *env) {
	topic, group := e.topic(1), unique("group")
	e.send(topic, "before", "poison", "after")
	member := failing(e, group, topic, consumer.SuspendCurrentQueueAMoment, isPoison,
		consumer.WithConsumerOrder(true),
		consumer.WithMaxReconsumeTimes(1),
		consumer.WithSuspendCurrentQueueTimeMillis(10*time.Millisecond))
	equal("poison", string(deadLetter(e, group).Body))
	eventually(func() { sameOrder([]string{"before", "poison", "poison", "poison", "after"}, member.bodies()) })
}

func isPoison(m *primitive.MessageExt) bool {
	return string(m.Body) == "poison"
}

// retryingGroup returns a group whose retry topic exists: its first member would not see it for 30 s.
func retryingGroup(e *env, topic string) string {
	group := unique("group")
	first := e.pushConsumer(group, topic, "*", claim())
	e.awaitWritableQueues("%RETRY%"+group, 1)
	ok(first.Shutdown())
	return group
}

// failing starts a consumer that takes every queue, and fails some messages with this result.
func failing(e *env, group, topic string, result consumer.ConsumeResult, fails func(*primitive.MessageExt) bool, options ...consumer.Option) *member {
	handle := func(m *primitive.MessageExt) consumer.ConsumeResult {
		if fails(m) {
			return result
		}
		return consumer.ConsumeSuccess
	}
	everything := consumer.MessageSelector{Type: consumer.TAG, Expression: "*"}
	return e.start(&member{handle: handle}, group, topic, everything, append(options, claim(0))...)
}

func deadLetter(e *env, group string) *primitive.MessageExt {
	e.awaitWritableQueues("%DLQ%"+group, 1)
	return e.read("%DLQ%"+group, 1)[0]
}
