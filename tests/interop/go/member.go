package main

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

// A member is a push consumer, and what it has received.
type member struct {
	rocketmq.PushConsumer
	mutex    sync.Mutex
	messages []*primitive.MessageExt
	queues   int // How many of the topic's queues the last rebalance gave it.
}

// pushConsumer starts from the first offset, unless the options differ.
func (e *env) pushConsumer(group, topic, tags string, options ...consumer.Option) *member {
	m := &member{}
	options = append([]consumer.Option{consumer.WithStrategy(m.allocate)}, options...)
	m.PushConsumer = must(rocketmq.NewPushConsumer(e.consumerOptions(group, options)...))
	ok(m.Subscribe(topic, consumer.MessageSelector{Type: consumer.TAG, Expression: tags}, m.consume))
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
	m.messages = append(m.messages, messages...)
	return consumer.ConsumeSuccess, nil
}

func (m *member) received() []*primitive.MessageExt {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return slices.Clone(m.messages)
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
