package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Only a failing case waits this long.
const patience = 40 * time.Second

func check(holds bool, claim string, values ...any) {
	if !holds {
		panic("not true: " + fmt.Sprintf(claim, values...))
	}
}

func ok(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	ok(err)
	return value
}

func equal[T comparable](expected, actual T) {
	if expected != actual {
		panic(fmt.Sprintf("expected %v but got %v", expected, actual))
	}
}

func sameOrder(expected, actual []string) {
	equal(fmt.Sprintf("%q", expected), fmt.Sprintf("%q", actual))
}

func sameElements(expected, actual []string) {
	sameOrder(slices.Sorted(slices.Values(expected)), slices.Sorted(slices.Values(actual)))
}

func notBefore(due, actual time.Time) {
	// Brokers keep time in whole milliseconds.
	check(actual.UnixMilli() >= due.UnixMilli(), "not early, but it is by %v", due.Sub(actual))
}

// refused checks the broker's response code, which this client gives only as text.
func refused(code int, err error) {
	check(err != nil && strings.Contains(err.Error(), fmt.Sprintf("CODE: %d,", code)), "code %d in %v", code, err)
}

// eventually repeats the assertions until they hold.
func eventually(assertions func()) {
	eventuallyWithin(patience, assertions)
}

func eventuallyWithin(limit time.Duration, assertions func()) {
	for deadline := time.Now().Add(limit); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if holds(assertions) {
			return
		}
	}
	assertions()
}

func holds(assertions func()) (held bool) {
	defer func() { held = recover() == nil }()
	assertions()
	return
}
