package main

import "time"

// The setup with short delays, as driver/setups.py configures it.
const (
	quick              = "quick"
	lastLevel          = 5
	transactionTimeout = time.Second
	checkMax           = 6
)

func levelDelay(level int) time.Duration {
	return []time.Duration{1, 1, 1, 2, 3}[level-1] * time.Second
}
