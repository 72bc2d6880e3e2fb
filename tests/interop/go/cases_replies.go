package main

import (
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

func init() {
	register("replies.eachRequesterGetsItsOwn", testCase{run: eachRequesterGetsItsOwn})
}

func eachRequesterGetsItsOwn(e *env) {
	topic, replier := e.topic(1), e.producer()
	answer := func(request *primitive.MessageExt) consumer.ConsumeResult {
		reply := must(consumer.CreateReplyMessage(request, nil))
		reply.Body = append([]byte("hello, "), request.Body...) // The call above drops its body.
		// The broker refuses the reply until the requester's first heartbeat, a second after its start.
		eventually(func() { must(replier.SendSync(ctx, reply)) })
		return consumer.ConsumeSuccess
	}
	e.start(&member{handle: answer}, unique("group"), topic, consumer.MessageSelector{Type: consumer.TAG, Expression: "*"})
	for _, name := range []string{"ann", "bob"} {
		reply := must(e.producer().Request(ctx, timeout, message(topic, name)))
		equal("hello, "+name, string(reply.Body))
	}
}
