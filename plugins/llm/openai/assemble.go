package openai

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"
	"unicode/utf8"

	"github.com/belay-harness/belay/plugins/llm"
	"github.com/belay-harness/belay/session"
)

// Limits on a reply, far above what any model writes. Past one, the request fails at once.
const (
	maxReply     = 8 << 20  // bytes of text, reasoning, calls and signatures together
	maxArguments = 4 << 20  // bytes, of one call
	maxCalls     = 512      // in one reply
	maxEvent     = 16 << 20 // bytes on the wire, of one event or of a reply that is not streamed
)

// assembler builds a reply from its chunks.
type assembler struct {
	emit func(llm.Delta)

	text, reasoning strings.Builder
	calls           calls
	details         details
	kept            kept
	usage           session.Usage
	finish          string
	size            int
}

// add takes the data of one event.
func (a *assembler) add(data []byte) error {
	if !utf8.Valid(data) {
		data = bytes.ToValidUTF8(data, []byte("\uFFFD"))
	}
	var c chunk
	if err := json.Unmarshal(data, &c); err != nil {
		return failf(llm.Transient, "sent something that is not part of a completion: %s", data)
	}
	switch {
	case !blank(c.Error) || c.Object == "error":
		return classify(0, data)
	case !blank(c.Groq.Error):
		return classify(0, c.Groq.Error)
	}
	for _, choice := range c.Choices {
		if err := a.choice(choice); err != nil {
			return err
		}
	}
	cmp.Or(c.Usage, c.Groq.Usage).update(&a.usage)
	return nil
}

func (a *assembler) choice(c choice) error {
	if !blank(c.Error) {
		return classify(0, c.Error)
	}
	c.Usage.update(&a.usage)
	if native := strings.ToLower(string(c.NativeFinish)); native == "malformed_function_call" {
		c.Finish = native // a gateway reports it as stop
	}
	if c.Finish != "" && c.Finish != "null" && (a.finish == "" || endings[a.finish] == complete) {
		a.finish = strings.ToLower(c.Finish)
	}
	switch {
	case c.Delta != nil:
		return a.piece(c.Delta)
	case c.Message != nil && a.size == 0: // after deltas, a message only repeats them
		for i := range c.Message.Calls {
			c.Message.Calls[i].Index = &i
		}
		return a.piece(c.Message)
	}
	return nil
}

func (a *assembler) piece(p *piece) error {
	delta := llm.Delta{Text: p.Content.text + p.Refusal}
	detailed, size := a.details.add(p.Details)
	// A service may send the same reasoning in several fields.
	switch {
	case p.ReasoningContent != nil && (*p.ReasoningContent != "" || p.Reasoning == ""):
		delta.Reasoning = *p.ReasoningContent
		if delta.Reasoning != "" || a.kept.ReasoningIn == "" {
			a.kept.ReasoningIn = inReasoningContent
		}
	case p.Reasoning != "":
		delta.Reasoning, a.kept.ReasoningIn = string(p.Reasoning), inReasoning
	case p.Content.thinking != "":
		delta.Reasoning, a.kept.ReasoningIn = p.Content.thinking, inContent
	case a.kept.ReasoningIn == "":
		delta.Reasoning = detailed
	}
	a.size += size + len(delta.Text) + len(delta.Reasoning) + a.kept.merge(p.signatures)
	for _, call := range p.Calls {
		size, err := a.calls.add(call)
		if err != nil {
			return err
		}
		a.size += size
	}
	if a.size > maxReply {
		return failf(llm.Rejected, "sent a reply of more than %d MiB, which is Belay's limit", maxReply>>20)
	}
	if delta != (llm.Delta{}) {
		a.text.WriteString(delta.Text)
		a.reasoning.WriteString(delta.Reasoning)
		a.emit(delta)
	}
	return nil
}

type ending int

const (
	broken ending = iota // any reason that is not known, so that none is taken for success
	complete
	cut
	filtered
)

var endings = map[string]ending{
	"stop": complete, "tool_calls": complete, "tool_call": complete, "tool-calls": complete, "tool_use": complete, "function_call": complete,
	"end_turn": complete, "end": complete, "eos": complete, "eos_token": complete, "stop_sequence": complete, "complete": complete,
	"length": cut, "max_tokens": cut, "max_output_tokens": cut, "model_length": cut, "model_context_window_exceeded": cut,
	"content_filter": filtered, "content-filter": filtered, "safety": filtered, "sensitive": filtered, "refusal": filtered,
	"recitation": filtered, "prohibited_content": filtered, "blocklist": filtered, "guardrail_intervened": filtered,
}

// reply returns what has been assembled, if the service has said that it is all.
func (a *assembler) reply() (llm.Reply, error) {
	calls, err := a.calls.list()
	switch end := endings[a.finish]; {
	case err != nil:
		return llm.Reply{}, err
	case a.finish == "":
		return llm.Reply{}, failf(llm.Transient, "ended its stream before the reply was complete")
	case end == filtered:
		return llm.Reply{}, failf(llm.Rejected, "withheld the reply (finish reason %s); rephrase the task, or use another model", a.finish)
	case end == broken:
		return llm.Reply{}, failf(llm.Transient, "broke off the reply (finish reason %s)", a.finish)
	case a.finish == "tool_calls" && len(calls) == 0:
		return llm.Reply{}, failf(llm.Transient, "said that the model called a tool, but sent no call")
	}
	reply := llm.Reply{
		Content: session.Content{Text: a.text.String(), Reasoning: a.reasoning.String(), Calls: calls},
		Cut:     endings[a.finish] == cut, Usage: a.usage,
	}
	if a.kept.Details, err = a.details.list(); err == nil {
		reply.Opaque, err = marshalOpaque(a.kept)
	}
	return reply, err
}
