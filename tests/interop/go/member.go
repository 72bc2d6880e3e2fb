package main

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

// A member is a push consumer, and what it has received.
type member struct {
	rocketmq.PushConsumer
	mutex      sync.Mutex
	deliveries []delivery
	queues     int // How many of the topic's queues the last rebalance gave it.
	// Says what becomes of a message. Without it, all succeed.
	handle func(*primitive.MessageExt) consumer.ConsumeResult
}

// A delivery is one call of the listener. An orderly consumer reuses the message, so the count is a copy.
type delivery struct {
	*primitive.MessageExt
	reconsumeTimes int32
	at             time.Time
}

// pushConsumer starts from the first offset, unless the options differ.
func (e *env) pushConsumer(group, topic, tags string, options ...consumer.Option) *member {
	return e.start(&member{}, group, topic, consumer.MessageSelector{Type: consumer.TAG, Expression: tags}, options...)
}

func (e *env) start(m *member, group, topic string, selector consumer.MessageSelector, options ...consumer.Option) *member {
	options = append([]consumer.Option{consumer.WithStrategy(m.allocate)}, options...)
	m.PushConsumer = must(rocketmq.NewPushConsumer(e.consumerOptions(group, options)...))
	ok(m.Subscribe(topic, selector, m.consume))
	ok(m.Start())
	e.shutdowns = append(e.shutdowns, m.Shutdown)
	return m
}

// claim makes a consumer want the queues with these ids, whoever else is in its group.
func claim(ids ...int) consumer.Option {
	return consumer.WithStrategy(func(_, _ string, queues []*primitive.MessageQueue, _ []string) []*primitive.MessageQueue {
		return slices.DeleteFunc(slices.Clone(queues), func(q *primitive.MessageQueue) bool {
			return !slices.Contains(ids, q.QueueId)
		})
	})
}

// allocate is the default strategy, watched: the client has no other way to show its share.
func (m *member) allocate(group, self string, queues []*primitive.MessageQueue, members []string) []*primitive.MessageQueue {
	share := consumer.AllocateByAveragely(group, self, queues, members)
	if len(queues) > 0 && !strings.HasPrefix(queues[0].Topic, "%RETRY%") {
		m.mutex.Lock()
		defer m.mutex.Unlock()
		m.queues = len(share)
	}
	return share
}

func (m *member) consume(_ context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for _, message := range messages {
		m.deliveries = append(m.deliveries, delivery{message, message.ReconsumeTimes, time.Now()})
	}
	if m.handle != nil {
		return m.handle(messages[0]), nil // Batches have one message by default.
	}
	return consumer.ConsumeSuccess, nil
}

func (m *member) received() (messages []*primitive.MessageExt) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for _, d := range m.deliveries {
		messages = append(messages, d.MessageExt)
	}
	return messages
}

// awaitDeliveries waits until it has received this body exactly so many times.
func (m *member) awaitDeliveries(body string, count int) (found []delivery) {
	eventually(func() {
		m.mutex.Lock()
		defer m.mutex.Unlock()
		found = slices.DeleteFunc(slices.Clone(m.deliveries), func(d delivery) bool { return string(d.Body) != body })
		equal(count, len(found))
	})
	return found
}

func (m *member) bodies() []string {
	return bodies(m.received())
}

// expect waits until it has received these bodies, once each, and no others.
func (m *member) expect(bodies ...[]string) {
	eventually(func() { sameElements(slices.Concat(bodies...), m.bodies()) })
}

func (m *member) awaitQueues(count int) {
	eventually(func() {
		m.mutex.Lock()
		defer m.mutex.Unlock()
		equal(count, m.queues)
	})
}
