package main

import (
	"os"
	"os/exec"
	"strings"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

func init() {
	register("policies.aNamespaceTakesItsPolicy", testCase{
		run: aNamespaceTakesItsPolicy, setup: "catalog", apogeeOnly: "RocketMQ has no catalog",
	})
}

func (e *env) ownMqadmin(arguments string) {
	words := append(strings.Fields(arguments), "-n", strings.Join(e.resolver.Resolve(), ";"))
	output, err := exec.Command(os.Getenv("OWN_MQADMIN"), words...).CombinedOutput()
	check(err == nil, "mqadmin %s succeeds: %s", arguments, output)
}

func aNamespaceTakesItsPolicy(e *env) {
	space := unique("space")
	eventually(func() { e.ownMqadmin("updateNamespace --tenant default --namespace " + space) })
	e.ownMqadmin("setPolicy --namespace " + space + " maxTopics=1 dispatchRate=20/s")
	e.updateTopic(space+"%orders", 2, 6)
	sender := e.producer(producer.WithNamespace(space))
	bodies := numbered("order", 30)
	for _, body := range bodies {
		must(sender.SendSync(ctx, message("orders", body)))
	}
	e.pushConsumer(unique("group"), "orders", "*", consumer.WithNamespace(space)).expect(bodies)
	_, err := sender.SendSync(ctx, message("other", "refused"))
	check(err != nil && strings.Contains(err.Error(), "maxTopics"), "the limit is named: %v", err)
}
