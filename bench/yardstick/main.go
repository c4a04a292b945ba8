//go:build linux

// Yardstick measures the overhead of an agent harness (Linux only).
//
//	yardstick [flags] -- HARNESS COMMAND...
//
// It serves a scripted OpenAI-compatible model that asks for one shell command
// after another, checks that each really ran, and prints one JSON line of
// figures. The harness gets OPENAI_BASE_URL and OPENAI_API_KEY, and {url} and
// {job} are replaced in its arguments. "job-{job}" in the prompt tells
// conversations apart. An invalid run exits with status 1.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("yardstick: ")
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	m := &model{nonce: 1e8 + rand.Int64N(9e8), talks: map[string]*talk{}}
	flag.IntVar(&m.steps, "steps", 50, "shell calls in each conversation")
	flag.StringVar(&m.cmd, "cmd", "echo step-{i}", "shell command; {i} is the step number")
	flag.IntVar(&m.outputBytes, "output-bytes", 0, "make each command print about this many bytes more")
	flag.IntVar(&m.chunks, "chunks", 0, "text deltas before each tool call")
	flag.DurationVar(&m.think, "think", 0, "delay before each reply")
	flag.StringVar(&m.dump, "dump", "", "existing `directory` to save each request body in")
	addr := flag.String("addr", "127.0.0.1:0", "address to listen on")
	jobs := flag.Int("jobs", 1, "copies of the command to start at once")
	before := flag.String("before", "", "shell `command` to run first, off the clock, such as one that starts a daemon")
	serve := flag.Bool("serve", false, "only serve, until interrupted")
	timeout := flag.Duration("timeout", 10*time.Minute, "limit for the whole run")
	flag.Parse()
	if *serve == (flag.NArg() > 0) || m.steps < 0 || *jobs < 1 {
		flag.Usage()
		return errors.New("need either -serve or a command, -steps >= 0 and -jobs >= 1")
	}

	ln, err := net.Listen("tcp", *addr)
	if err != nil {
		return err
	}
	go func() { _ = http.Serve(ln, m.handler()) }()
	url := "http://" + ln.Addr().String() + "/v1"

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if *serve {
		log.Print("serving ", url)
		<-ctx.Done()
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, *timeout)
	defer cancel()
	r := newReport(m, *jobs, runJobs(ctx, *before, flag.Args(), url, *jobs))
	if err := json.NewEncoder(os.Stdout).Encode(r); err != nil {
		return err
	}
	if !r.Valid {
		return errors.New("invalid run: " + r.Error)
	}
	return nil
}
