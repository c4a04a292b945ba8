package openai_test

import (
	"bytes"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/belay-harness/belay/internal/scripted"
	"github.com/belay-harness/belay/internal/testkit"
	"github.com/belay-harness/belay/kernel"
	"github.com/belay-harness/belay/plugins/llm"
	"github.com/belay-harness/belay/plugins/llm/llmtest"
	"github.com/belay-harness/belay/plugins/llm/openai"
)

func TestSuite(t *testing.T) {
	llmtest.Run(t, llmtest.Protocol{
		Row: func(t testing.TB, idle time.Duration) kernel.Row {
			return testkit.Row(t, openai.Plugin, fmt.Sprint("idle_timeout: ", idle))
		},
		Serve: func(script func(llmtest.Heard) llmtest.Answer) http.Handler {
			return scripted.New(func(r scripted.Request) scripted.Reply { return said(script(heard(r))) })
		},
		Variables: []string{"OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_CUSTOM_HEADERS"},
	})
}

func heard(r scripted.Request) llmtest.Heard {
	h := llmtest.Heard{Key: r.Key, Model: r.Model, Tools: r.Tools, Prompt: bytes.TrimSuffix(r.Body, []byte("]}"))}
	for _, m := range r.Messages {
		if m.Role == "system" {
			h.System = m.Text
		} else {
			h.Messages = append(h.Messages, m.Text)
		}
	}
	return h
}

func said(a llmtest.Answer) scripted.Reply {
	if a.Failure != nil {
		form := map[llm.FailureKind]struct {
			status int
			code   string
		}{
			llm.Transient: {500, "server_error"}, llm.RateLimit: {429, "rate_limit_exceeded"}, llm.Quota: {429, "insufficient_quota"},
			llm.Auth: {401, "invalid_api_key"}, llm.Overflow: {400, "context_length_exceeded"}, llm.NoModel: {404, "model_not_found"},
			llm.Rejected: {400, "unknown_parameter"},
		}[a.Failure.Kind]
		return scripted.Reply{
			Status: form.status, Header: http.Header{"Retry-After": {fmt.Sprint(a.Failure.RetryAfter.Seconds())}},
			Body: fmt.Sprintf(`{"error":{"message":%q,"code":%q}}`, a.Failure.Message, form.code),
		}
	}
	reply := scripted.Reply{Text: a.Text, Reasoning: a.Reasoning, Midway: a.Midway}
	for _, call := range a.Calls {
		reply.Calls = append(reply.Calls, scripted.Call{ID: call.ID, Name: call.Name, Arguments: call.Arguments})
	}
	if a.Cut {
		reply.Finish = "length"
	}
	return reply
}
