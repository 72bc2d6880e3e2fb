package main

import (
	"slices"
	"strings"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

func init() {
	register("traces.fromProducerToConsumer", testCase{run: fromProducerToConsumer, setup: quick})
}

// This client traces a send only if the broker's answer has MSG_REGION and TRACE_ON.
func fromProducerToConsumer(e *env) {
	const traceTopic = "RMQ_SYS_TRACE_TOPIC"
	e.awaitWritableQueues(traceTopic, 1)
	topic := e.topic(1)
	config := &primitive.TraceConfig{Access: primitive.Local, Resolver: e.resolver}
	member := e.pushConsumer(unique("group"), topic, "*", consumer.WithTrace(config))
	id := must(e.producer(producer.WithTrace(config)).SendSync(ctx, message(topic, "traced"))).MsgID
	member.expect([]string{"traced"})

	traces := e.pushConsumer(unique("group"), traceTopic, "*")
	eventually(func() {
		var steps []string
		// Entries end with the byte 2 and their fields with 1.
		for _, entry := range strings.Split(strings.Join(traces.bodies(), ""), "\x02") {
			if fields := strings.Split(entry, "\x01"); slices.Contains(fields, id) {
				steps = append(steps, fields[0])
			}
		}
		sameElements([]string{"Pub", "SubBefore", "SubAfter"}, steps)
	})
}
