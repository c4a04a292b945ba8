package loop_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belay-harness/belay/internal/scripted"
	"github.com/belay-harness/belay/internal/testkit"
	"github.com/belay-harness/belay/kernel"
	"github.com/belay-harness/belay/plugins/agent"
	"github.com/belay-harness/belay/plugins/agent/loop"
	"github.com/belay-harness/belay/plugins/agent/retry"
	"github.com/belay-harness/belay/plugins/journal"
	"github.com/belay-harness/belay/plugins/llm/openai"
	"github.com/belay-harness/belay/plugins/prompt"
	"github.com/belay-harness/belay/plugins/tools"
	"github.com/belay-harness/belay/session"
)

type probe struct {
	Safe     bool `json:"safe,omitempty"`
	Conclude bool `json:"conclude,omitempty"`
}

// rig is a job on the loop, with a model that gives the replies in order and then says "done".
type rig struct {
	*testkit.Worker
	t   *testing.T
	job *journal.Job

	mu       sync.Mutex
	replies  []scripted.Reply
	requests []scripted.Request
	ran      int
	groups   [][]session.CallKey
}

func start(t *testing.T, plugin func(*kernel.Context) error, replies ...scripted.Reply) *rig {
	r := &rig{t: t, replies: replies}
	model := scripted.New(func(req scripted.Request) scripted.Reply {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.requests = append(r.requests, req); len(r.requests) > len(r.replies) {
			return scripted.Reply{Text: "done"}
		}
		return r.replies[len(r.requests)-1]
	})
	server := httptest.NewServer(model)
	t.Cleanup(func() {
		if server.Close(); len(model.Violations()) > 0 {
			t.Error(model.Violations())
		}
	})
	r.Worker = testkit.Start(t, testkit.AllowAll, testkit.Row(t, loop.Plugin, ""), testkit.Row(t, openai.Plugin, "key_variable: TEST_KEY"),
		testkit.Row(t, retry.Plugin, "{retries: 2, delay: 1ms, pause: 1h, max_pause: 2h}"),
		kernel.Inline("test", func(c *kernel.Context) error {
			err := tools.Add(c, tools.Definition[probe]{Name: "probe", Safe: func(p probe) bool { return p.Safe },
				Run: func(_ context.Context, _ *tools.Call, p probe) (session.Outcome, error) {
					r.ran++
					return session.Outcome{Text: "probed", ConcludesTurn: p.Conclude}, nil
				}})
			if plugin != nil {
				err = errors.Join(err, plugin(c))
			}
			return err
		}))
	r.job = r.Submit(session.Settings{Provider: "openai", Endpoint: server.URL, Model: "main"})
	return r
}

// turn does the workflow's part, until the turn ends or the job pauses.
func (r *rig) turn() session.Summary {
	r.t.Helper()
	for turn := 0; ; {
		next, err := testkit.Find(r.Worker, agent.Key).Advance(r.t.Context(), r.job, turn)
		testkit.Check(r.t, err)
		turn, r.groups = next.Turn, append(r.groups, next.Calls...)
		for _, group := range next.Calls {
			for _, key := range group {
				r.Run(r.job, key)
			}
		}
		if next.Cancel {
			testkit.Check(r.t, testkit.Find(r.Worker, agent.Key).Cancel(r.t.Context(), r.job))
		}
		if summary := r.Summary(r.job); next.Ended || summary.Status == session.StatusPaused {
			return summary
		} else if next.Wait != nil {
			time.Sleep(time.Until(next.Wait.Until))
		}
	}
}

func (r *rig) add(data ...session.Data) { testkit.Check(r.t, r.job.Append(r.t.Context(), data...)) }

func message(delivery session.Delivery, text string) *session.Queued {
	return &session.Queued{Delivery: delivery, Text: text}
}

// saw checks the texts of the latest request's messages, and how many requests there were.
func (r *rig) saw(requests int, want ...string) {
	r.t.Helper()
	var got []string
	if len(r.requests) > 0 {
		for _, m := range r.requests[len(r.requests)-1].Messages {
			got = append(got, m.Text)
		}
	}
	if len(r.requests) != requests || strings.Join(got, "|") != strings.Join(want, "|") {
		r.t.Fatalf("after %d requests the model saw %q; want %d, %q", len(r.requests), got, requests, want)
	}
}

func expect(t *testing.T, job session.Summary, status session.Status, reason string) {
	t.Helper()
	if job.Status != status || !strings.Contains(job.Reason, reason) {
		t.Fatalf("the job is %s (%s); want %s (%s)", job.Status, job.Reason, status, reason)
	}
}

func calls(probes ...probe) (reply scripted.Reply) {
	for _, p := range probes {
		reply.Calls = append(reply.Calls, scripted.Tool("probe", p))
	}
	return reply
}

const task = "Do the task."

func TestFirstStepTakesAllSteersAndOneFollowUp(t *testing.T) {
	r := start(t, nil)
	r.add(message(session.FollowUp, "later"), message(session.Steer, "steer"), message(session.Inject, "inject"))
	expect(t, r.turn(), session.StatusRunning, "")
	r.saw(1, task, "steer", "inject")
	expect(t, r.turn(), session.StatusCompleted, "")
	r.saw(2, task, "steer", "inject", "done", "later")
}

func TestSteerKeepsATurnGoingAndInjectDoesNot(t *testing.T) {
	var r *rig
	during := func(data session.Data) func() bool { return func() bool { r.add(data); return true } }
	r = start(t, nil, scripted.Reply{Text: "one", Midway: during(message(session.Steer, "steer"))}, scripted.Reply{Text: "two", Midway: during(message(session.Inject, "inject"))})
	if job := r.turn(); job.Status != session.StatusCompleted || job.Turns != 1 || job.Answer != "two" {
		t.Fatalf("%+v", job)
	}
	r.add(message(session.FollowUp, "more"))
	r.turn()
	r.saw(3, task, "one", "steer", "two", "inject", "more")
}

func TestPreStepRewritesRejectsOrEmptiesInput(t *testing.T) {
	r := start(t, func(c *kernel.Context) error {
		return agent.PreStep.On(c, func(ctx context.Context, e agent.Entry, next agent.NextPreStep) (agent.Admission, error) {
			switch e.Messages[0].Text {
			case task:
				return agent.Admission{Reject: "not that"}, nil
			case "empty":
				return agent.Admission{}, nil
			}
			e.Messages[0].Text += ", please"
			return next(ctx, e)
		})
	})
	expect(t, r.turn(), session.StatusFailed, "blocked: not that")
	r.add(message(session.FollowUp, "empty"))
	expect(t, r.turn(), session.StatusCompleted, "")
	r.saw(0)
	r.add(message(session.FollowUp, "this"))
	r.turn()
	r.saw(1, "this, please")
}

func TestBrokenListenerFailsTheTurnAndKeepsItsInput(t *testing.T) {
	r := start(t, func(c *kernel.Context) error {
		return agent.PreStep.On(c, func(ctx context.Context, e agent.Entry, next agent.NextPreStep) (agent.Admission, error) {
			if e.Turn == 1 {
				panic("boom")
			}
			return next(ctx, e)
		})
	})
	expect(t, r.turn(), session.StatusFailed, "panic: boom")
	r.add(message(session.FollowUp, "again"))
	r.turn()
	r.saw(1, task, "again")
}

func TestFactIsSaidOnlyWhenItChanges(t *testing.T) {
	r := start(t, func(c *kernel.Context) error {
		return prompt.Fact(c, "weather", func(_ context.Context, e agent.Entry) (string, error) {
			return map[bool]string{false: "sun", true: "rain"}[e.Step > 2], nil
		})
	}, calls(probe{}), calls(probe{}))
	r.turn()
	r.saw(3, "sun", task, "", "probed", "", "probed", "rain")
}

func TestTurnStoppingSteersOnlyWhenNothingIsOwed(t *testing.T) {
	var answers []string
	r := start(t, func(c *kernel.Context) error {
		return agent.TurnStopping.On(c, func(_ context.Context, s agent.Stopping) (string, error) {
			if answers = append(answers, s.Answer); s.Steers == 0 {
				return "check it", nil
			}
			return "", nil
		})
	}, calls(probe{}), scripted.Reply{Text: "early"})
	if job := r.turn(); job.Turns != 1 || fmt.Sprint(answers) != "[early done]" {
		t.Fatalf("%d turns, %v", job.Turns, answers)
	}
	r.saw(3, task, "", "probed", "early", "check it")
}

func TestConcludingResultEndsTheTurnAfterItsSiblings(t *testing.T) {
	r := start(t, nil, calls(probe{Conclude: true}, probe{}))
	if expect(t, r.turn(), session.StatusCompleted, ""); r.ran != 2 || len(r.requests) != 1 {
		t.Fatalf("%d calls ran, in %d steps", r.ran, len(r.requests))
	}
}

func TestCutReplyRunsNothingAndMarksTheTurnForGood(t *testing.T) {
	var r *rig
	cut := calls(probe{})
	cut.Text, cut.Finish, cut.Midway = "cut", "length", func() bool { r.add(message(session.Steer, "go on")); return true }
	r = start(t, nil, cut)
	if expect(t, r.turn(), session.StatusFailed, "max-tokens"); r.ran != 0 || len(r.requests) != 2 {
		t.Fatalf("%d calls ran, in %d steps", r.ran, len(r.requests))
	}
}

func TestSafeCallsAreGroupedBetweenBarriers(t *testing.T) {
	safe := probe{Safe: true}
	r := start(t, nil, calls(safe, safe, probe{}, probe{}, safe))
	if r.turn(); fmt.Sprint(r.groups) != "[[1.1.1 1.1.2] [1.1.3] [1.1.4] [1.1.5]]" {
		t.Fatal(r.groups)
	}
}

// The model itself rejects a request with a blank or repeated id, or broken arguments.
func TestRepeatedIDsAndBrokenArgumentsLeaveAValidHistory(t *testing.T) {
	same := scripted.Reply{Calls: []scripted.Call{{ID: "call_0", Name: "probe"}, {ID: "call_0", Name: "probe", Arguments: `{"safe":`}}}
	noID := scripted.Reply{Body: `data: {"choices":[{"delta":{"tool_calls":[{"function":{"name":"probe"}}]},"finish_reason":"stop"}]}` + "\n\n"}
	r := start(t, nil, same, same, noID)
	expect(t, r.turn(), session.StatusCompleted, "")
	if told := r.requests[1].Last().Text; r.ran != 3 || !strings.Contains(told, "not a JSON object") {
		t.Fatalf("%d calls ran, and the model was told %q", r.ran, told)
	}
}

func TestRequestIsTheSameAfterARestart(t *testing.T) {
	first := calls(probe{})
	first.Text, first.Reasoning = "<é & \u2028>", "because"
	r := start(t, nil, first, scripted.Reply{Status: http.StatusUnauthorized})
	expect(t, r.turn(), session.StatusPaused, "TEST_KEY")
	r.Restart()
	r.job = r.Job(r.job.ID)
	r.add(&session.Resumed{})
	expect(t, r.turn(), session.StatusCompleted, "")
	if before, after := string(r.requests[1].Body), string(r.requests[2].Body); before != after || !strings.Contains(after, "because") || r.ran != 1 {
		t.Fatalf("%s\n%s", before, after)
	}
}

func TestRejectedRequestRepeatsNothingBeforeIt(t *testing.T) {
	r := start(t, nil, calls(probe{}), scripted.Reply{Status: http.StatusBadRequest, Body: `{"error":{"message":"no good"}}`})
	expect(t, r.turn(), session.StatusFailed, "no good")
	r.add(message(session.FollowUp, "again"))
	if r.turn(); r.ran != 1 {
		t.Fatalf("the call ran %d times", r.ran)
	}
	r.saw(3, task, "", "probed", "again")
}

func TestBrokenStreamIsDiscarded(t *testing.T) {
	r := start(t, nil, scripted.Reply{Text: "half of this", Midway: func() bool { return false }})
	r.turn()
	r.add(message(session.FollowUp, "more"))
	r.turn()
	r.saw(3, task, "done", "more")
}

func TestFailuresPauseWithTheirReasonAndNoStorm(t *testing.T) {
	down := scripted.Reply{Status: http.StatusServiceUnavailable}
	for reason, test := range map[string]struct {
		replies []scripted.Reply
		wait    time.Duration // at least this, or 0 if it takes a person
	}{
		"valid key":     {[]scripted.Reply{{Status: http.StatusUnauthorized}}, 0},
		"quota":         {[]scripted.Reply{{Status: http.StatusTooManyRequests, Body: `{"error":{"code":"insufficient_quota"}}`}}, 0},
		"rate limit":    {[]scripted.Reply{{Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"259200"}}}}, 71 * time.Hour},
		"not answering": {[]scripted.Reply{down, down, down}, 30 * time.Minute},
	} {
		r := start(t, nil, test.replies...)
		job := r.turn()
		expect(t, job, session.StatusPaused, reason)
		if len(r.requests) != len(test.replies) || job.NeedsPerson() != (test.wait == 0) || test.wait > 0 && job.ResumeAt.Sub(job.Updated) < test.wait {
			t.Errorf("%s: %d requests, to resume at %v", reason, len(r.requests), job.ResumeAt)
		}
		r.add(&session.Resumed{})
		if job = r.turn(); job.Status != session.StatusCompleted || job.Steps != 1 {
			t.Errorf("%s: %+v", reason, job)
		}
	}
}

func TestFallbacksAreTriedBeforeAPause(t *testing.T) {
	spent := scripted.Reply{Status: http.StatusPaymentRequired}
	r := start(t, nil, spent, calls(probe{}), spent, spent)
	settings := r.job.Settings
	settings.FallbackModels = []string{"second", "third"}
	r.job = r.Submit(settings)
	expect(t, r.turn(), session.StatusPaused, "quota")
	r.add(&session.Resumed{})
	r.turn()
	var models []string
	for _, req := range r.requests {
		models = append(models, req.Model)
	}
	if fmt.Sprint(models) != "[main second second third main]" {
		t.Fatal(models)
	}
}

func TestCancelGivesEveryCallAResultAndDropsTheInbox(t *testing.T) {
	var r *rig
	reply := calls(probe{})
	reply.Text, reply.Midway = "text", func() bool { r.add(message(session.FollowUp, "dropped"), &session.CancelRequested{}); return true }
	r = start(t, nil, reply)
	expect(t, r.turn(), session.StatusCancelled, "")
	r.add(message(session.FollowUp, "again"))
	r.turn()
	r.saw(2, task, "text", "The job was cancelled before this call ran.", "again")
}
