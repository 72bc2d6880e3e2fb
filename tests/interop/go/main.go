// The Go client's cases. This program lists them, or runs those that the driver names;
// driver/runner.py has the protocol.
package main

import (
	"bufio"
	"fmt"
	"log"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"strings"
)

// A testCase fails by panicking, as the helpers in check.go do.
type testCase struct {
	run        func(*env)
	setup      string // From driver/setups.py; "default" if empty.
	apogeeOnly string // How Apogee is meant to differ from RocketMQ here, if it is.
}

var (
	cases      = map[string]testCase{}
	fromDriver = bufio.NewScanner(os.Stdin)
	toDriver   = os.Stdout
)

func register(name string, c testCase) {
	if c.setup == "" {
		c.setup = "default"
	}
	cases[name] = c
}

func main() {
	os.Stdout = os.Stderr // The client prints there.
	if slices.Equal(os.Args[1:], []string{"list"}) {
		for _, name := range slices.Sorted(maps.Keys(cases)) {
			tellDriver(name, cases[name].setup, cases[name].apogeeOnly)
		}
		return
	}
	for fromDriver.Scan() {
		fields := strings.Split(fromDriver.Text(), "\t")
		log.Println("===", fields[0])
		tellDriver(run(cases[fields[0]], newEnv(fields[1], fields[2]))...)
	}
}

func run(c testCase, e *env) (verdict []string) {
	defer e.close()
	defer func() {
		if failure := recover(); failure != nil {
			log.Printf("%v\n%s", failure, debug.Stack())
			verdict = []string{"fail", strings.Join(strings.Fields(fmt.Sprint(failure)), " ")}
		}
	}()
	c.run(e)
	return []string{"pass"}
}

func tellDriver(fields ...string) {
	fmt.Fprintln(toDriver, strings.Join(fields, "\t"))
}
