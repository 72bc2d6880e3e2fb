package main

import (
	"fmt"
	"time"
)

func init() {
	register("delays.eachLevelWaitsItsTime", testCase{run: eachLevelWaitsItsTime, setup: quick})
	register("timers.dueAtAnInstant", testCase{run: dueAtAnInstant, setup: quick})
	register("timers.aBadTimeIsRefused", testCase{run: aBadTimeIsRefused, setup: quick})
}

func eachLevelWaitsItsTime(e *env) {
	topic := e.topic(1)
	member := e.pushConsumer(unique("group"), topic, "*")
	member.expect(e.send(topic, "warm-up"))
	began := time.Now()
	for _, level := range []int{99, 4, 1} {
		e.sendMessage(message(topic, fmt.Sprint(level)).WithDelayTimeLevel(level))
	}
	notBefore(began.Add(levelDelay(1)), member.awaitDeliveries("1", 1)[0].at)
	notBefore(began.Add(levelDelay(4)), member.awaitDeliveries("4", 1)[0].at)
	notBefore(began.Add(levelDelay(lastLevel)), member.awaitDeliveries("99", 1)[0].at)
}

func dueAtAnInstant(e *env) {
	const rounding = time.Second // RocketMQ rounds a due time down to the second before.
	topic := e.topic(1)
	member := e.pushConsumer(unique("group"), topic, "*")
	member.expect(e.send(topic, "warm-up"))
	due := time.Now().Add(2 * time.Second)
	e.sendMessage(message(topic, "distant").WithDelayTimestamp(due.Add(48 * time.Hour)))
	sent := e.sendMessage(message(topic, "timed").WithDelayTimestamp(due))
	fired := member.awaitDeliveries("timed", 1)[0]
	notBefore(due.Add(-rounding), fired.at)
	equal(sent.MsgID, fired.MsgId)
	member.expect([]string{"warm-up", "timed"})
}

func aBadTimeIsRefused(e *env) {
	const messageIllegal = 13
	_, err := e.producer().SendSync(ctx, message(e.topic(1), "bad").WithDelayTimestamp(time.Now().AddDate(2, 0, 0)))
	refused(messageIllegal, err)
}
