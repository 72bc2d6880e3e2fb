package main

import (
	"strings"
	"time"
)

func init() {
	register("fields.roundTrip", testCase{run: roundTrip})
	register("fields.compressedBody", testCase{run: compressedBody})
	register("fields.resendReceived", testCase{run: resendReceived})
}

func roundTrip(e *env) {
	topic := e.topic(1)
	properties := map[string]string{
		"城市":            "杭州 🚀",
		"needs escapes": "\"quoted\" back\\slash\nnew line\ttab <&>",
	}
	sent := message(topic, noise(1000)).WithTag("标签-é").WithKeys([]string{"order-1", "订单"})
	sent.Flag = -123456
	for key, value := range properties {
		sent.WithProperty(key, value)
	}
	before := time.Now().UnixMilli()
	e.sendMessage(sent)
	after := time.Now().UnixMilli()

	got := e.read(topic, 1)[0]
	check(string(got.Body) == noise(1000), "the body is intact")
	equal(topic, got.Topic)
	equal("标签-é", got.GetTags())
	equal("order-1 订单", got.GetKeys())
	equal(-123456, got.Flag)
	for key, value := range properties {
		equal(value, got.GetProperty(key))
	}
	equal(e.brokers["broker-a"], got.StoreHost)
	check(strings.HasPrefix(got.BornHost, "127.0.0.1:"), "%s is on loopback", got.BornHost)
	for _, at := range []int64{got.BornTimestamp, got.StoreTimestamp} {
		check(before <= at && at <= after, "%d is between %d and %d", at, before, after)
	}
}

func compressedBody(e *env) {
	topic := e.topic(1)
	body := strings.Repeat("a large body that compresses well; ", 30_000)
	e.send(topic, body)
	got := e.read(topic, 1)[0]
	check(string(got.Body) == body, "the body is intact")
	check(int(got.StoreSize) < len(body)/10, "it was stored compressed")
}

// The copy carries what the broker and the client added to the original.
func resendReceived(e *env) {
	topic := e.topic(1)
	e.sendMessage(message(topic, "again").WithTag("tag"))
	for count := 1; count <= 3; count++ {
		equal(int64(count), e.sendMessage(&e.read(topic, count)[count-1].Message).QueueOffset)
	}
	for _, m := range e.read(topic, 4) {
		equal("again", string(m.Body))
		equal("tag", m.GetTags())
	}
}
