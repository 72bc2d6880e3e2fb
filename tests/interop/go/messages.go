package main

import (
	"fmt"
	"math/rand"

	"github.com/apache/rocketmq-client-go/v2/primitive"
)

func message(topic, body string) *primitive.Message {
	return primitive.NewMessage(topic, []byte(body))
}

func bodies(messages []*primitive.MessageExt) (all []string) {
	for _, m := range messages {
		all = append(all, string(m.Body))
	}
	return all
}

// numbered returns "prefix-0", "prefix-1" and so on.
func numbered(prefix string, count int) (all []string) {
	for n := range count {
		all = append(all, fmt.Sprintf("%s-%d", prefix, n))
	}
	return all
}

// noise returns bytes that do not compress.
func noise(length int) string {
	bytes := make([]byte, length)
	rand.New(rand.NewSource(int64(length))).Read(bytes)
	return string(bytes)
}
