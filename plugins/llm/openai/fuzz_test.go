package openai

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/belay-harness/belay/internal/scripted"
	"github.com/belay-harness/belay/plugins/llm"
	"github.com/belay-harness/belay/session"
)

// FuzzAssembler holds that any body is either a failure, or a reply that its
// deltas add up to and that a strict model takes back.
func FuzzAssembler(f *testing.F) {
	for _, delta := range []string{
		`{"content":"a","reasoning_content":"b"}`,
		`{"content":[{"type":"thinking","thinking":[{"text":"b"}]},{"type":"text","text":"a"}]}`,
		`{"reasoning":"b","reasoning_details":[{"type":"reasoning.text","text":"b","index":0},{"type":"reasoning.text","signature":"s"},null]}`,
		`{"tool_calls":[{"index":0,"id":"a","function":{"name":"f","arguments":"{\"a\":"}},{"function":{"arguments":"1}"},"extra_content":{"a":1}}]}`,
	} {
		f.Add(`data: {"choices":[{"delta":` + delta + `,"finish_reason":"stop"}],"usage":{"prompt_tokens":1,"cost":2}}` + "\n\ndata: [DONE]\n\n")
		f.Add(`{"choices":[{"message":` + delta + `,"finish_reason":"length"}]}`)
	}
	f.Add("event: error\ndata: {\"error\":{\"code\":429,\"message\":\"retry in 1s\"}}\n\n")
	f.Fuzz(func(t *testing.T, body string) {
		watch := newWatchdog(t.Context(), time.Hour)
		defer watch.stop()
		var sum llm.Delta
		res := &http.Response{Body: io.NopCloser(iotest.HalfReader(strings.NewReader(body)))}
		reply, err := readReply(res, watch, func(d llm.Delta) { sum = llm.Delta{Text: sum.Text + d.Text, Reasoning: sum.Reasoning + d.Reasoning} })
		if _, failure := errors.AsType[*llm.Failure](err); failure {
			return
		}
		if _, unstorable := json.Marshal(reply); err != nil || unstorable != nil || sum != (llm.Delta{Text: reply.Text, Reasoning: reply.Reasoning}) {
			t.Fatalf("reply %+v from deltas %+v: %v, %v", reply, sum, err, unstorable)
		}
		messages := []*session.Message{{Role: session.Assistant, Content: reply.Content}}
		for i := range reply.Calls {
			reply.Calls[i].ID = strconv.Itoa(i)
			messages = append(messages, &session.Message{Role: session.Tool, CallID: reply.Calls[i].ID})
		}
		next, err := encodeRequest(llm.Request{Header: session.Header{Model: "m"}, Messages: messages})
		model := scripted.New(func(scripted.Request) scripted.Reply { return scripted.Reply{} })
		model.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/chat/completions", strings.NewReader(string(next))))
		if err != nil || model.Violations() != nil {
			t.Fatalf("%s is refused: %v %v", next, err, model.Violations())
		}
	})
}
