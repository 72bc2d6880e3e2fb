package main

import (
	"fmt"
	"slices"
	"time"
)

func init() {
	register("resets.anOnlineGroupGoesBack", testCase{run: anOnlineGroupGoesBack, setup: quick})
	register("resets.anOfflineGroupGoesBack", testCase{run: anOfflineGroupGoesBack, setup: quick})
}

func anOnlineGroupGoesBack(e *env) {
	topic, group := e.topic(1), unique("group")
	early, between, late := history(e, topic)
	member := e.pushConsumer(group, topic, "*")
	member.expect(early, late)
	e.mqadmin("resetOffsetByTime", "-g", group, "-t", topic, "-s", between)
	// RocketMQ says nothing until the held pull ends, which a new message brings about.
	expectAfterRebalance(member, early, late, late, e.send(topic, "new"))
}

func anOfflineGroupGoesBack(e *env) {
	topic, group := e.topic(1), unique("group")
	early, between, late := history(e, topic)
	consumeAndLeave(e, group, topic, slices.Concat(early, late))
	e.mqadmin("resetOffsetByTime", "-g", group, "-t", topic, "-s", between)
	expectAfterRebalance(e.pushConsumer(group, topic, "*"), late)
}

// history sends messages before and after a time, which it gives in milliseconds.
func history(e *env, topic string) (early []string, between string, late []string) {
	early = e.send(topic, numbered("early", 2)...)
	millis := time.Now().UnixMilli() + 1
	eventually(func() { check(time.Now().UnixMilli() > millis, "the clock moves") })
	return early, fmt.Sprint(millis), e.send(topic, numbered("late", 3)...)
}

// Told that its offset has moved, this client drops the queue for 10 s and then until a rebalance.
func expectAfterRebalance(m *member, bodies ...[]string) {
	eventually(func() {
		m.Resume() // Which rebalances.
		sameElements(slices.Concat(bodies...), m.bodies())
	})
}
