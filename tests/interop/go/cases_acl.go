package main

import "github.com/apache/rocketmq-client-go/v2/producer"

func init() {
	const why = "RocketMQ 5.5 reads no plain_acl.yml"
	register("acl.aPlainAccountSendsAndConsumes", testCase{run: aPlainAccountSendsAndConsumes, setup: "acl", apogeeOnly: why})
}

func aPlainAccountSendsAndConsumes(e *env) {
	e.account = "shop-app"
	deadLetterAfterTheMaximum(e)

	e.account = "observer"
	_, err := e.producer(producer.WithRetry(0)).SendSync(ctx, message(e.topic(1), "shut"))
	refused(16, err)
}
