// Package code is the seam at which scripts that a model wrote are run.
//
// A script can reach nothing but the functions that it is given, and its clock and
// its randomness are the caller's. So the same script, given the same answers, makes
// the same calls in the same order: to resume one, run it again with the recorded answers.
package code

import (
	"context"
	"encoding/json"
	"time"

	"github.com/belay-harness/belay/kernel"
)

// Key finds the runtime.
var Key = kernel.NewKey[Runtime]("code runtime")

// Runtime runs scripts, each on its own, within limits on time, memory and output.
type Runtime interface {
	// Run runs a script to its end, and leaves nothing running. An error is a [*Failure]
	// if the script is to blame. With any error, the result holds what was logged.
	Run(context.Context, Script, Host) (Result, error)
}

// Script is a program, and all that it starts from.
type Script struct {
	Source    string    // the body of an async function, in TypeScript or JavaScript
	Functions []string  // each can be called as: await tools.NAME(argument)
	Seed      uint64    // of Math.random
	Time      time.Time // what its clock shows until an answer moves it on; the zone is UTC
}

// Host answers, in their order, all the calls that a script has made since it last had
// to wait. It may overlap them, and its time is not the script's. A call that is never
// awaited is made all the same, unless the script fails first. An error from the host
// stops the script, unseen by it, and is what Run returns.
type Host func(context.Context, []Call) ([]Answer, error)

// Call is one call of a function.
type Call struct {
	Position int // among all the script's calls, from 1
	Function string
	Argument json.RawMessage // {} if there is none
}

// Answer is what a call comes to.
type Answer struct {
	Value json.RawMessage `json:",omitempty"` // nil for undefined
	Error string          // if not empty, the call throws an Error with this message
	Time  time.Time       // the script's clock moves on to this, if it is later
}

// Result is what a script gave.
type Result struct {
	Log   string          // a line for each call of console.log and its kin
	Value json.RawMessage // what it returned; nil for undefined
}

// FailureKind says how a script failed.
type FailureKind string

// The kinds of failure.
const (
	Syntax FailureKind = "syntax" // it never began
	Thrown FailureKind = "thrown" // it threw, or waits for what can never come
	Time   FailureKind = "time"
	Memory FailureKind = "memory"
	Output FailureKind = "output" // it logged, returned or called too much
)

// Failure is a script that did not finish.
type Failure struct {
	Kind    FailureKind
	Message string // for the script's author
}

func (f *Failure) Error() string { return f.Message }
