package main

import (
	"context"
	"strings"
	"sync"

	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

func init() {
	register("send.sync", testCase{run: sendSync})
	register("send.async", testCase{run: sendAsync})
	register("send.oneWay", testCase{run: sendOneWay})
	register("send.batch", testCase{run: sendBatch})
	register("send.bodyLimit", testCase{run: bodyLimit})
}

func sendSync(e *env) {
	topic := e.topic(1)
	var results []*primitive.SendResult
	for _, body := range numbered("sync", 5) {
		results = append(results, e.sendMessage(message(topic, body)))
	}
	stored := e.read(topic, 5)
	sameOrder(numbered("sync", 5), bodies(stored))
	for n, result := range results {
		equal(*queue(topic, 0), *result.MessageQueue)
		equal(int64(n), result.QueueOffset)
		equal(result.MsgID, stored[n].MsgId)
		equal(result.OffsetMsgID, stored[n].OffsetMsgId)
	}
}

func sendAsync(e *env) {
	topic := e.topic(1)
	client := e.producer()
	var offsets sync.Map
	for _, body := range numbered("async", 100) {
		ok(client.SendAsync(ctx, func(_ context.Context, result *primitive.SendResult, err error) {
			if err == nil && result.Status == primitive.SendOK {
				offsets.Store(body, result.QueueOffset)
			}
		}, message(topic, body)))
	}
	for _, stored := range e.read(topic, 100) {
		eventually(func() {
			offset, _ := offsets.Load(string(stored.Body))
			equal[any](stored.QueueOffset, offset)
		})
	}
}

func sendOneWay(e *env) {
	topic := e.topic(1)
	client := e.producer()
	for _, body := range numbered("one-way", 50) {
		ok(client.SendOneWay(ctx, message(topic, body)))
	}
	sameElements(numbered("one-way", 50), bodies(e.read(topic, 50)))
}

func sendBatch(e *env) {
	topic := e.topic(1)
	var batch []*primitive.Message
	for _, body := range numbered("batch", 10) {
		batch = append(batch, message(topic, body).WithTag("tag-"+body).WithKeys([]string{"key-" + body}))
	}
	result := must(e.producer().SendSync(ctx, batch...))
	equal(primitive.SendOK, result.Status)
	stored := e.read(topic, 10)
	sameOrder(numbered("batch", 10), bodies(stored))
	for n, m := range stored {
		equal("tag-"+string(m.Body), m.GetTags())
		equal("key-"+string(m.Body), m.GetKeys())
		equal(strings.Split(result.OffsetMsgID, ",")[n], m.OffsetMsgId)
	}
}

func bodyLimit(e *env) {
	const maxBody, messageIllegal = 4 << 20, 13
	topic := e.topic(1)
	client := e.producer(producer.WithCompressMsgBodyOverHowmuch(2 * maxBody))
	_, err := client.SendSync(ctx, message(topic, noise(maxBody+1)))
	refused(messageIllegal, err)
	equal(0, must(client.SendSync(ctx, message(topic, noise(maxBody)))).QueueOffset)
	check(string(e.read(topic, 1)[0].Body) == noise(maxBody), "the largest body is intact")
}
