package openai_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/belay-harness/belay/internal/scripted"
	"github.com/belay-harness/belay/internal/testkit"
	"github.com/belay-harness/belay/kernel"
	"github.com/belay-harness/belay/plugins/llm"
	"github.com/belay-harness/belay/plugins/llm/openai"
	"github.com/belay-harness/belay/session"
)

const key = "sk-secret-of-the-test"

// client is the provider, aimed at a server of the test's own.
type client struct {
	llm.Provider
	llm.Access
	t testing.TB
}

func mount(t testing.TB, config, endpoint string) client {
	tree := kernel.New(func(err error) { t.Error(err) })
	t.Cleanup(func() { tree.Close() })
	tree.Mount(tree.Root(), testkit.Row(t, openai.Plugin, config))
	testkit.Check(t, tree.Err())
	return client{llm.Providers.All(tree.Root())[0], llm.Access{Endpoint: endpoint, Key: key}, t}
}

func serve(t testing.TB, config string, handler http.Handler) client {
	server := httptest.NewServer(handler)
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	return mount(t, config, server.URL+"/v1")
}

func answering(t testing.TB, reply scripted.Reply) client {
	return serve(t, "", scripted.New(func(scripted.Request) scripted.Reply { return reply }))
}

func (c client) withKey(key string) client {
	c.Key = key
	return c
}

func user(text string) *session.Message {
	return &session.Message{Role: session.User, Content: session.Content{Text: text}}
}

func (c client) request(messages ...*session.Message) llm.Request {
	return llm.Request{Access: c.Access, Header: session.Header{Model: "m"}, Messages: append([]*session.Message{user("hi")}, messages...)}
}

// reply makes a request that must succeed, and whose deltas must add up to the reply.
func (c client) reply(messages ...*session.Message) llm.Reply {
	c.t.Helper()
	var text, reasoning strings.Builder
	reply, err := c.Stream(c.t.Context(), c.request(messages...), func(d llm.Delta) {
		text.WriteString(d.Text)
		reasoning.WriteString(d.Reasoning)
	})
	testkit.Check(c.t, err)
	if text.String() != reply.Text || reasoning.String() != reply.Reasoning {
		c.t.Errorf("the deltas add up to %q and %q, but the reply is %+v", &text, &reasoning, reply)
	}
	return reply
}

// fails makes a request that must fail in the given way.
func (c client) fails(kind llm.FailureKind, saying string) llm.Failure {
	c.t.Helper()
	reply, err := c.Stream(c.t.Context(), c.request(), func(llm.Delta) {})
	failure, ok := errors.AsType[*llm.Failure](err)
	if !ok || failure.Kind != kind || !strings.Contains(failure.Message, saying) {
		c.t.Fatalf("got %#v and the reply %.80q; want a failure of kind %s that says %q", err, reply.Text, kind, saying)
	}
	return *failure
}

// stream frames deltas as events, and ends with the finish reason.
func stream(finish string, deltas ...string) string {
	var body strings.Builder
	for _, delta := range deltas {
		fmt.Fprintf(&body, `data: {"choices":[{"index":0,"delta":%s}]}`+"\n\n", delta)
	}
	if finish != "" {
		fmt.Fprintf(&body, `data: {"choices":[{"index":0,"delta":{},"finish_reason":%q}]}`+"\n\ndata: [DONE]\n\n", finish)
	}
	return body.String()
}

// sentBack takes a reply through the log's encoding, as a restart does, and returns
// the message that a strict model gets for it in the next request.
func sentBack(t *testing.T, reply llm.Reply) (sent scripted.Message) {
	t.Helper()
	stored, err := json.Marshal(reply.Content)
	testkit.Check(t, err)
	messages := []*session.Message{{Role: session.Assistant}}
	testkit.Check(t, json.Unmarshal(stored, &messages[0].Content))
	for _, call := range reply.Calls {
		messages = append(messages, &session.Message{Role: session.Tool, CallID: call.ID, Content: session.Content{Text: "done"}})
	}
	serve(t, "", scripted.New(func(r scripted.Request) scripted.Reply {
		sent = r.Messages[1]
		return scripted.Reply{Text: "ok"}
	})).reply(append(messages, user("go on"))...)
	return sent
}

func sameJSON(a, b []byte) bool {
	var x, y any
	return json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}

func TestRecordedStreamsAreReadAsExpectedAndCanBeSentBack(t *testing.T) {
	const dir = "../../../../shared/streams"
	index, err := os.ReadFile(filepath.Join(dir, "expected.json"))
	if err != nil {
		testkit.Missing(t, "the recorded streams in ../shared/streams")
	}
	var recordings map[string]struct {
		Text, Reasoning string
		Calls           []struct {
			Name      string
			Arguments json.RawMessage
		}
		Prompt     int `json:"prompt_tokens"`
		Completion int `json:"completion_tokens"`
	}
	testkit.Check(t, json.Unmarshal(index, &recordings))
	if len(recordings) == 0 {
		t.Fatal("expected.json lists no recording")
	}
	for name, want := range recordings {
		t.Run(name, func(t *testing.T) {
			body, err := os.ReadFile(filepath.Join(dir, name+".sse"))
			testkit.Check(t, err)
			got := answering(t, scripted.Reply{Body: string(body)}).reply()
			if got.Text != want.Text || got.Reasoning != want.Reasoning || len(got.Calls) != len(want.Calls) || got.Cut ||
				got.Usage.PromptTokens != want.Prompt || got.Usage.CompletionTokens != want.Completion {
				t.Fatalf("got  %+v\nwant %+v", got, want)
			}
			sent := sentBack(t, got)
			for i, call := range want.Calls {
				if got.Calls[i].Name != call.Name || !sameJSON([]byte(got.Calls[i].Arguments), call.Arguments) || sent.Calls[i].Arguments != got.Calls[i].Arguments {
					t.Errorf("call %d is %+v, and is sent back as %+v; want %s %s", i, got.Calls[i], sent.Calls[i], call.Name, call.Arguments)
				}
			}
		})
	}
}
