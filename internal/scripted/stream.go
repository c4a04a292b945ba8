package scripted

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"unicode/utf8"
)

// bytesPerToken turns sizes into the usage that is reported.
const bytesPerToken = 4

type delta struct {
	Role      string     `json:"role,omitempty"`
	Content   string     `json:"content,omitempty"`
	Reasoning string     `json:"reasoning_content,omitempty"`
	Calls     []wireCall `json:"tool_calls,omitempty"`
}

// send ignores errors in writing, which mean that the client has gone.
func (r Reply) send(w http.ResponseWriter, req Request) {
	status := cmp.Or(r.Status, http.StatusOK)
	w.Header().Set("Content-Type", "text/event-stream")
	if status != http.StatusOK {
		w.Header().Set("Content-Type", "application/json")
	}
	maps.Copy(w.Header(), r.Header)
	w.WriteHeader(status)
	if r.Body != "" || status != http.StatusOK {
		_, _ = io.WriteString(w, r.Body)
		return
	}

	event := func(fields string) {
		_, _ = fmt.Fprintf(w, `data: {"id":"scripted","object":"chat.completion.chunk",%s}`+"\n\n", fields)
	}
	chunk := func(d delta) {
		encoded, _ := json.Marshal(d)
		event(fmt.Sprintf(`"choices":[{"index":0,"delta":%s}]`, encoded))
	}
	chunk(delta{Role: "assistant", Reasoning: r.Reasoning})
	first, second := halves(r.Text)
	chunk(delta{Content: first})
	if r.Midway != nil {
		_ = http.NewResponseController(w).Flush()
		if !r.Midway() {
			panic(http.ErrAbortHandler)
		}
	}
	chunk(delta{Content: second})
	finish, size := "stop", len(r.Text)+len(r.Reasoning)
	for i, call := range r.Calls {
		first, second := halves(call.Arguments)
		id := cmp.Or(call.ID, "call_"+rand.Text()[:16])
		chunk(delta{Calls: []wireCall{{Index: i, ID: id, Type: "function", Function: function{call.Name, first}}}})
		chunk(delta{Calls: []wireCall{{Index: i, Function: function{Arguments: second}}}})
		finish, size = "tool_calls", size+len(call.Name)+len(call.Arguments)
	}
	event(fmt.Sprintf(`"choices":[{"index":0,"delta":{},"finish_reason":%q}]`, cmp.Or(r.Finish, finish)))
	in, out := len(req.Body)/bytesPerToken, size/bytesPerToken+1
	event(fmt.Sprintf(`"choices":[],"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d}`, in, out, in+out))
	_, _ = io.WriteString(w, "data: [DONE]\n\n")
}

func halves(text string) (first, second string) {
	middle := len(text) / 2
	for middle > 0 && !utf8.RuneStart(text[middle]) {
		middle--
	}
	return text[:middle], text[middle:]
}
