package main

import "github.com/apache/rocketmq-client-go/v2/consumer"

func init() {
	register("sql.pushConsumer", testCase{run: sqlPushConsumer})
}

// This client's pulls say that the filter is by tag. Only its heartbeat says that it is SQL.
func sqlPushConsumer(e *env) {
	topic := e.topic(1)
	send := func(numbers ...string) {
		for _, n := range numbers {
			m := message(topic, n)
			m.WithProperty("n", n)
			e.sendMessage(m)
		}
	}
	e.send(topic, "no property")
	send("1", "5", "20", "10")
	selector := consumer.MessageSelector{Type: consumer.SQL92, Expression: "NOT (n < 5) AND n <= 10"}
	member := e.start(&member{}, unique("group"), topic, selector)
	member.expect([]string{"5", "10"})
	send("4", "6")
	member.expect([]string{"5", "10", "6"})
}
