package main

import (
	"slices"
	"sync"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

func init() {
	register("transactions.commitAndRollback", testCase{run: commitAndRollback})
	register("transactions.checksDecide", testCase{run: checksDecide, setup: quick})
	register("transactions.anotherProducerOfTheGroupIsAsked", testCase{run: anotherProducerIsAsked, setup: quick})
	register("transactions.immunityPutsOffTheFirstCheck", testCase{run: immunity, setup: quick})
	register("transactions.checksStopAtTheMaximum", testCase{run: checksStop, setup: quick})
}

const (
	commit   = primitive.CommitMessageState
	rollback = primitive.RollbackMessageState
	unknown  = primitive.UnkonwnState
)

type verdicts map[string]primitive.LocalTransactionState // By body.

// A transactor is a transactional producer, and when it was checked.
type transactor struct {
	rocketmq.TransactionProducer
	outcome primitive.LocalTransactionState // Of the message being sent.
	answers verdicts
	mutex   sync.Mutex
	checks  map[string][]time.Time // By body.
}

// The caller must send at once. A producer's first heartbeat comes after 1 s and goes only to
// brokers that it has sent to, and its second comes 30 s later.
func (e *env) transactor(group string, answers verdicts) *transactor {
	t := &transactor{answers: answers, checks: map[string][]time.Time{}}
	t.TransactionProducer = must(rocketmq.NewTransactionProducer(t, e.producerOptions(producer.WithGroupName(group))...))
	ok(t.Start())
	e.shutdowns = append(e.shutdowns, t.Shutdown)
	return t
}

func (t *transactor) send(m *primitive.Message, outcome primitive.LocalTransactionState) *primitive.SendResult {
	t.outcome = outcome
	result := must(t.SendMessageInTransaction(ctx, m))
	equal(primitive.SendOK, result.Status)
	return result.SendResult
}

func (t *transactor) ExecuteLocalTransaction(*primitive.Message) primitive.LocalTransactionState {
	return t.outcome
}

func (t *transactor) CheckLocalTransaction(m *primitive.MessageExt) primitive.LocalTransactionState {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.checks[string(m.Body)] = append(t.checks[string(m.Body)], time.Now())
	if answer, known := t.answers[string(m.Body)]; known {
		return answer
	}
	return unknown
}

func (t *transactor) awaitChecks(body string, atLeast int) (times []time.Time) {
	eventually(func() {
		t.mutex.Lock()
		defer t.mutex.Unlock()
		times = slices.Clone(t.checks[body])
		check(len(times) >= atLeast, "%d checks of %q, not %d", atLeast, body, len(times))
	})
	return times
}

// In the default setup the first check is too far off to help.
func commitAndRollback(e *env) {
	topic := e.topic(1)
	client := e.transactor(unique("producers"), nil)
	client.send(message(topic, "undecided"), unknown)
	client.send(message(topic, "rolled back"), rollback)
	sent := client.send(message(topic, "committed").WithTag("tag"), commit)
	stored := e.read(topic, 1)[0]
	sameOrder([]string{"committed", "tag", sent.MsgID}, []string{string(stored.Body), stored.GetTags(), stored.MsgId})
}

func checksDecide(e *env) {
	topic := e.topic(1)
	client := e.transactor(unique("producers"), verdicts{"yes": commit, "no": rollback})
	began := time.Now()
	client.send(message(topic, "no"), unknown)
	client.send(message(topic, "yes"), unknown)
	notBefore(began.Add(transactionTimeout), client.awaitChecks("no", 1)[0])
	sameOrder([]string{"yes"}, bodies(e.read(topic, 1)))
}

func anotherProducerIsAsked(e *env) {
	topic, group := e.topic(1), unique("producers")
	survivor := e.transactor(group, verdicts{"orphan": commit, "own": rollback})
	survivor.send(message(topic, "own"), unknown)
	survivor.awaitChecks("own", 1)
	sender := e.transactor(group, nil)
	sender.send(message(topic, "orphan"), unknown)
	ok(sender.Shutdown())
	sameOrder([]string{"orphan"}, bodies(e.read(topic, 1)))
}

func immunity(e *env) {
	topic := e.topic(1)
	client := e.transactor(unique("producers"), verdicts{"immune": commit})
	m := message(topic, "immune")
	m.WithProperty(primitive.PropertyCheckImmunityTimeInSeconds, "2")
	began := time.Now()
	client.send(m, unknown)
	notBefore(began.Add(2*time.Second), client.awaitChecks("immune", 1)[0])
	sameOrder([]string{"immune"}, bodies(e.read(topic, 1)))
}

func checksStop(e *env) {
	topic := e.topic(1)
	client := e.transactor(unique("producers"), verdicts{"first": rollback})
	client.send(message(topic, "first"), unknown)
	client.awaitChecks("first", 1) // Now the broker knows the producer, so no check goes astray.
	client.send(message(topic, "undecided"), unknown)
	client.awaitChecks("undecided", checkMax)

	// By the time that a later one is checked, another check would have been due.
	client.send(message(topic, "witness"), unknown)
	client.awaitChecks("witness", 1)
	equal(checkMax, len(client.awaitChecks("undecided", 0)))
}
