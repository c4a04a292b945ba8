package anthropic

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/belay-harness/belay/plugins/llm"
	"github.com/belay-harness/belay/plugins/llm/wire"
	"github.com/belay-harness/belay/session"
)

// event is one of a stream's, or a whole message.
type event struct {
	message
	Message *message
	Index   int
	Block   *received `json:"content_block"`
	Delta   struct {
		Text, Thinking, Signature string
		JSON                      string `json:"partial_json"`
		Stop                      string `json:"stop_reason"`
	}
}

type message struct {
	Type    string
	Content []received
	Stop    string `json:"stop_reason"`
	Usage   usage
}

type received struct {
	Type, Text, Thinking, Signature, Data, ID, Name string
	Input                                           json.RawMessage
}

type usage struct {
	Input   int `json:"input_tokens"` // neither read from the cache nor written to it
	Output  int `json:"output_tokens"`
	Read    int `json:"cache_read_input_tokens"`
	Written int `json:"cache_creation_input_tokens"`
}

// growing is a block with the deltas that have come for it.
type growing struct {
	received
	body, signature strings.Builder
}

type assembler struct {
	*wire.Draft
	blocks  []*growing
	at      map[int]*growing
	counted usage
}

func (a *assembler) Whole(data []byte) (bool, error) {
	var m message
	if json.Unmarshal(data, &m) == nil && m.Type == "message" {
		return true, a.take(m)
	}
	return false, nil
}

func (a *assembler) Event(data []byte) error {
	var e event
	if err := json.Unmarshal(data, &e); err != nil {
		return wire.Failf(llm.Transient, "sent something that is not part of a message: %s", data)
	}
	switch {
	case e.Type == "error":
		return wire.Classify(0, data)
	case e.Type == "message_start" && e.Message != nil:
		return a.take(*e.Message)
	case e.Type == "content_block_start" && e.Block != nil:
		return a.start(e.Index, *e.Block)
	case e.Type == "content_block_delta":
		return a.grow(e.Index, llm.Delta{Text: e.Delta.Text, Reasoning: e.Delta.Thinking}, e.Delta.JSON, e.Delta.Signature)
	case e.Type == "message_delta":
		return a.take(message{Stop: e.Delta.Stop, Usage: e.Usage})
	case e.Type == "message_stop":
		a.Done = true
	}
	return nil // the API adds kinds of event without notice
}

// take takes what a message has so far. Its figures are totals.
func (a *assembler) take(m message) error {
	was, u := a.counted, m.Usage
	u = usage{cmp.Or(u.Input, was.Input), cmp.Or(u.Output, was.Output), cmp.Or(u.Read, was.Read), cmp.Or(u.Written, was.Written)}
	a.counted, a.Finish = u, cmp.Or(m.Stop, a.Finish)
	a.Usage = session.Usage{PromptTokens: u.Input + u.Read + u.Written, CompletionTokens: u.Output, CachedTokens: u.Read, CacheWrites: u.Written}
	for i, b := range m.Content {
		if err := a.start(i, b); err != nil {
			return err
		}
	}
	return nil
}

func (a *assembler) start(index int, b received) error {
	a.at[index] = &growing{received: b}
	a.blocks = append(a.blocks, a.at[index])
	a.Size += wire.PartCost + len(b.Data) + len(b.ID) + len(b.Name) + len(b.Input)
	return a.grow(index, llm.Delta{Text: b.Text, Reasoning: b.Thinking}, "", b.Signature)
}

func (a *assembler) grow(index int, delta llm.Delta, arguments, signature string) error {
	b := a.at[index]
	if b == nil {
		return wire.Failf(llm.Transient, "sent more of block %d, which it had not begun", index)
	}
	b.body.WriteString(delta.Text + delta.Reasoning + arguments)
	b.signature.WriteString(signature)
	return a.Add(delta, len(arguments)+len(signature))
}

func (a *assembler) Reply() (llm.Reply, error) {
	var calls []session.ModelCall
	var order []block
	thought, said := false, 0 // said counts the blocks up to the last that is not thinking, since no message may end with that
	for _, b := range a.blocks {
		switch body := b.body.String(); {
		case b.Type == "thinking" && b.signature.Len() > 0:
			order, thought = append(order, block{Type: b.Type, Thinking: &body, Signature: b.signature.String()}), true
		case b.Type == "redacted_thinking":
			order, thought = append(order, block{Type: b.Type, Data: b.Data}), true
		case b.Type == "text" && strings.TrimSpace(body) != "":
			order = append(order, block{Type: b.Type, Text: body})
			said = len(order)
		case b.Type == "tool_use":
			calls = append(calls, session.ModelCall{ID: b.ID, Name: b.Name, Arguments: cmp.Or(strings.TrimSpace(body), string(b.Input), "{}")})
			order = append(order, block{Type: b.Type})
			said = len(order)
		}
	}
	own := kept{By: a.By}
	if thought {
		own.Blocks = order[:said]
	}
	return wire.Complete(a.Draft, calls, own)
}
