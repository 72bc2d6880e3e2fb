package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/admin"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

const (
	timeout   = 15 * time.Second
	readOnly  = 4
	readWrite = 6
)

var (
	ctx   = context.Background()
	names int
)

// unique returns a name that no other case uses, in this process or another.
func unique(prefix string) string {
	names++
	return fmt.Sprintf("%s-%d-%d", prefix, os.Getpid(), names)
}

// An env is one case's view of the cluster. Clients that it makes are shut down when the case
// ends. Each has its own id and connections, as if it were a process of its own.
type env struct {
	resolver  primitive.NsResolver
	brokers   map[string]string // Addresses by broker name.
	account   string            // The access key that clients sign with, if any.
	shutdowns []func() error
	senders   map[string]rocketmq.Producer     // By topic.
	readers   map[string]rocketmq.PullConsumer // By topic.
}

func newEnv(namesrvs, brokers string) *env {
	e := &env{
		resolver: primitive.NewPassthroughResolver(strings.Split(namesrvs, ";")),
		brokers:  map[string]string{},
		senders:  map[string]rocketmq.Producer{},
		readers:  map[string]rocketmq.PullConsumer{},
	}
	for _, broker := range strings.Split(brokers, ";") {
		name, address, _ := strings.Cut(broker, "=")
		e.brokers[name] = address
	}
	return e
}

func (e *env) close() {
	for _, shutdown := range slices.Backward(e.shutdowns) {
		_ = shutdown() // The verdict is already in.
	}
}

// credentials are those of driver/security.py, or none if the case signs nothing.
func (e *env) credentials(account string) primitive.Credentials {
	if e.account == "" {
		return primitive.Credentials{}
	}
	return primitive.Credentials{AccessKey: account, SecretKey: "012345678", SecurityToken: "unsigned"}
}

func (e *env) admin() admin.Admin {
	return must(admin.NewAdmin(admin.WithResolver(e.resolver), admin.WithCredentials(e.credentials("operator"))))
}

// control has the driver do something to a server; see driver/actions.py.
func (e *env) control(action, server string) {
	tellDriver(action, server)
	check(fromDriver.Scan(), "the driver answers")
}

// mqadmin has the driver run the official tool.
func (e *env) mqadmin(arguments ...string) {
	e.control("mqadmin", strings.Join(arguments, "\t"))
}

// topic creates a topic with this many queues on every broker.
func (e *env) topic(queues int) string {
	topic := unique("topic")
	e.updateTopic(topic, queues, readWrite)
	return topic
}

// updateTopic creates or changes a topic on every broker, and waits until the route shows that.
func (e *env) updateTopic(topic string, queues, perm int) {
	client := e.admin()
	defer client.Close()
	if e.account != "" {
		// CreateTopic does not sign unless another call has turned that on.
		must(client.GetAllSubscriptionGroup(ctx, e.brokers["broker-a"], timeout))
	}
	for _, broker := range e.brokers {
		ok(client.CreateTopic(ctx, admin.WithBrokerAddrCreate(broker), admin.WithTopicCreate(topic),
			admin.WithReadQueueNums(queues), admin.WithWriteQueueNums(queues), admin.WithPerm(perm)))
	}
	if perm == readOnly {
		queues = 0
	}
	e.awaitWritableQueues(topic, queues*len(e.brokers))
}

func (e *env) awaitWritableQueues(topic string, count int) {
	eventually(func() {
		client := e.admin() // A new one has no cache.
		defer client.Close()
		equal(count, len(must(client.FetchPublishMessageQueues(ctx, topic))))
	})
}

func queue(topic string, id int) *primitive.MessageQueue {
	return &primitive.MessageQueue{Topic: topic, BrokerName: "broker-a", QueueId: id}
}

func (e *env) producer(options ...producer.Option) rocketmq.Producer {
	client := must(rocketmq.NewProducer(e.producerOptions(options...)...))
	ok(client.Start())
	e.shutdowns = append(e.shutdowns, client.Shutdown)
	return client
}

func (e *env) producerOptions(options ...producer.Option) []producer.Option {
	return append([]producer.Option{
		producer.WithNsResolver(e.resolver),
		producer.WithInstanceName(unique("client")),
		producer.WithGroupName(unique("producers")),
		producer.WithSendMsgTimeout(timeout),
		producer.WithCredentials(e.credentials(e.account)),
	}, options...)
}

func (e *env) consumerOptions(group string, options []consumer.Option) []consumer.Option {
	return append([]consumer.Option{
		consumer.WithNsResolver(e.resolver),
		consumer.WithInstance(unique("client")),
		consumer.WithGroupName(group),
		consumer.WithCredentials(e.credentials(e.account)),
		consumer.WithConsumerModel(consumer.Clustering),
		consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset),
	}, options...)
}

func (e *env) pullConsumer(group, topic, tags string, options ...consumer.Option) rocketmq.PullConsumer {
	client := must(rocketmq.NewPullConsumer(e.consumerOptions(group, options)...))
	ok(client.Subscribe(topic, consumer.MessageSelector{Type: consumer.TAG, Expression: tags}))
	ok(client.Start())
	e.shutdowns = append(e.shutdowns, client.Shutdown)
	return client
}

// reader returns a consumer for PullFrom. It takes no queues, so it pulls nothing by itself.
func (e *env) reader(topic string) rocketmq.PullConsumer {
	if e.readers[topic] == nil {
		e.readers[topic] = e.pullConsumer(unique("group"), topic, "*", claim())
	}
	return e.readers[topic]
}

// send sends the bodies in turn to the topic's queues.
func (e *env) send(topic string, bodies ...string) []string {
	for _, body := range bodies {
		e.sendMessage(message(topic, body))
	}
	return bodies
}

func (e *env) sendMessage(m *primitive.Message) *primitive.SendResult {
	if e.senders[m.Topic] == nil {
		e.senders[m.Topic] = e.producer()
	}
	result := must(e.senders[m.Topic].SendSync(ctx, m))
	equal(primitive.SendOK, result.Status)
	return result
}

// read waits until the topic's first queue holds exactly this many messages, and pulls them.
func (e *env) read(topic string, count int) (messages []*primitive.MessageExt) {
	eventually(func() {
		for len(messages) < count {
			pulled := must(e.reader(topic).PullFrom(ctx, queue(topic, 0), int64(len(messages)), 32))
			equal(int64(count), pulled.MaxOffset)
			equal(primitive.PullFound, pulled.Status)
			messages = append(messages, pulled.GetMessageExts()...)
		}
	})
	return messages
}
