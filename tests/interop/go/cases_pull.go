package main

import (
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

func init() {
	register("pull.pages", testCase{run: pages})
	register("pull.longPollIsWokenByASend", testCase{run: longPoll})
	register("litepull.subscribe", testCase{run: pollSubscribed})
	register("litepull.assignAndSeek", testCase{run: assignAndSeek})
	register("tags.theBrokerFilters", testCase{run: brokerFilters})
	register("tags.pushConsumer", testCase{run: pushWithTags})
}

func pages(e *env) {
	topic := e.topic(1)
	sent := e.send(topic, numbered("page", 10)...)
	e.read(topic, 10)
	for from := 0; from < 10; from += 4 {
		to := min(from+4, 10)
		page := must(e.reader(topic).PullFrom(ctx, queue(topic, 0), int64(from), 4))
		sameOrder(sent[from:to], bodies(page.GetMessageExts()))
		equal([3]int64{int64(to), 0, 10}, [3]int64{page.NextBeginOffset, page.MinOffset, page.MaxOffset})
	}
	past := must(e.reader(topic).PullFrom(ctx, queue(topic, 0), 11, 4))
	equal(primitive.PullOffsetIllegal, past.Status)
}

func longPoll(e *env) {
	topic := e.topic(1)
	sent := e.send(topic, "first")
	e.read(topic, 1)
	reader := e.reader(topic)
	poll := make(chan *primitive.PullResult, 1)
	go func() {
		result, _ := reader.PullFrom(ctx, queue(topic, 0), 1, 32)
		poll <- result
	}()
	sameOrder(sent, bodies(e.read(topic, 1))) // The waiting poll holds up no other request.
	equal(0, len(poll))
	sent = e.send(topic, "wake up")
	woken := <-poll
	check(woken != nil, "the poll succeeds")
	sameOrder(sent, bodies(woken.GetMessageExts()))
}

func pollSubscribed(e *env) {
	topic := e.topic(4)
	sent := e.send(topic, numbered("lite", 20)...)
	sameElements(sent, poll(e.pullConsumer(unique("group"), topic, "*"), 20))
}

func assignAndSeek(e *env) {
	topic := e.topic(1)
	sent := e.send(topic, numbered("seek", 10)...)
	client := must(rocketmq.NewPullConsumer(e.consumerOptions(unique("group"), nil)...))
	ok(client.Assign(topic, []*primitive.MessageQueue{queue(topic, 0)}))
	client.SeekOffset(queue(topic, 0), 6)
	ok(client.Start())
	defer client.Shutdown()
	sameOrder(sent[6:], poll(client, 4))
}

func poll(client rocketmq.PullConsumer, count int) (received []string) {
	eventually(func() {
		request := must(client.Poll(ctx, 100*time.Millisecond))
		received = append(received, bodies(request.GetMsgList())...)
		client.ACK(ctx, request, consumer.ConsumeSuccess)
		check(len(received) >= count, "%d messages in %q", count, received)
	})
	return received
}

// Clients filter again, so only the offsets show that the broker did.
func brokerFilters(e *env) {
	topic := e.topic(1)
	sendTagged(e, topic, "other", "other", "other", "想要", "other")
	e.read(topic, 5)
	found := must(e.pullConsumer(unique("group"), topic, "想要", claim()).PullFrom(ctx, queue(topic, 0), 0, 1))
	sameOrder([]string{"想要"}, bodies(found.GetMessageExts()))
	equal(4, found.NextBeginOffset)
}

func pushWithTags(e *env) {
	topic := e.topic(1)
	e.send(topic, "untagged")
	sendTagged(e, topic, "red", "green", "BB", "Aa", "green", "blue") // "Aa" and "BB" hash alike.
	e.pushConsumer(unique("group"), topic, "red || blue||Aa").expect([]string{"red", "Aa", "blue"})
}

func sendTagged(e *env, topic string, tags ...string) {
	for _, tag := range tags {
		e.sendMessage(message(topic, tag).WithTag(tag))
	}
}
