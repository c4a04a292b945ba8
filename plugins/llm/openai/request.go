package openai

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/belay-harness/belay/plugins/llm"
	"github.com/belay-harness/belay/session"
)

// format names this wire format to [session.Message.Encoded].
const format = "chat-completions"

// The fields in which services send reasoning.
const (
	inReasoningContent = "reasoning_content" // DeepSeek, and most that followed it
	inReasoning        = "reasoning"         // OpenRouter, Groq, vLLM
	inContent          = "content"           // Mistral, as a part of type thinking
)

// kept is the form of [session.Content.Opaque].
type kept struct {
	// ReasoningIn names the field that the reasoning came in. It goes back in
	// that one alone: some services demand their own, and others refuse any that they do not know.
	ReasoningIn string            `json:"reasoning_in,omitempty"`
	Details     []json.RawMessage `json:"reasoning_details,omitempty"`
	signatures
}

// signatures are fields of a message or a call that a service demands back
// unchanged. They are the form of [session.ModelCall.Opaque].
type signatures struct {
	ExtraContent     json.RawMessage `json:"extra_content,omitempty"`
	ThoughtSignature json.RawMessage `json:"thought_signature,omitempty"`
	ProviderFields   json.RawMessage `json:"provider_specific_fields,omitempty"`
	ReasoningOpaque  json.RawMessage `json:"reasoning_opaque,omitempty"`
	EncryptedContent json.RawMessage `json:"encrypted_content,omitempty"`
}

func (s *signatures) fields() [5]*json.RawMessage {
	return [...]*json.RawMessage{&s.ExtraContent, &s.ThoughtSignature, &s.ProviderFields, &s.ReasoningOpaque, &s.EncryptedContent}
}

// merge takes the fields that a later delta sets, and returns their size.
func (s *signatures) merge(later signatures) (size int) {
	for i, field := range later.fields() {
		if !blank(*field) {
			*s.fields()[i] = *field
			size += len(*field)
		}
	}
	return size
}

// blank reports whether a JSON value is absent, or says nothing.
func blank(value json.RawMessage) bool {
	switch string(value) {
	case "", "null", `""`, "{}", "[]", "false":
		return true
	}
	return false
}

type sentMessage struct {
	Role             session.Role      `json:"role"`
	CallID           string            `json:"tool_call_id,omitempty"`
	Content          content           `json:"content"`
	ReasoningContent *string           `json:"reasoning_content,omitempty"`
	Reasoning        string            `json:"reasoning,omitempty"`
	Details          []json.RawMessage `json:"reasoning_details,omitempty"`
	Calls            []sentCall        `json:"tool_calls,omitempty"`
	signatures
}

type sentCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
	signatures
}

type sentTool struct {
	Type     string           `json:"type"`
	Function session.ToolSpec `json:"function"`
}

// encodeRequest puts the messages last, so that but for its closing brackets a
// request is a prefix of the next.
func encodeRequest(req llm.Request) ([]byte, error) {
	head := struct {
		Model         string          `json:"model"`
		Stream        bool            `json:"stream"`
		StreamOptions json.RawMessage `json:"stream_options"`
		Tools         []sentTool      `json:"tools,omitempty"`
	}{Model: req.Model, Stream: true, StreamOptions: json.RawMessage(`{"include_usage":true}`)}
	for _, tool := range req.Tools {
		head.Tools = append(head.Tools, sentTool{"function", tool})
	}
	start, err := marshal(head)
	if err != nil {
		return nil, err
	}
	messages := req.Messages
	if req.System != "" {
		messages = append([]*session.Message{{Role: "system", Content: session.Content{Text: req.System}}}, messages...)
	}
	parts := append(make([][]byte, 0, 2*len(messages)+3), start[:len(start)-1], []byte(`,"messages":[`))
	comma := []byte(",")
	for i, message := range messages {
		encoded, err := message.Encoded(format, encodeMessage)
		if err != nil {
			return nil, fmt.Errorf("the message from event %d: %w", message.Seq, err)
		}
		if i > 0 {
			parts = append(parts, comma)
		}
		parts = append(parts, encoded)
	}
	return bytes.Join(append(parts, []byte("]}")), nil), nil
}

var notInName = regexp.MustCompile(`[^a-zA-Z0-9_-]`)

// encodeMessage mends whatever in the model's own reply a strict service would
// refuse to be sent. The call's result has told the model what was wrong.
func encodeMessage(m *session.Message) ([]byte, error) {
	var extra kept
	if err := unmarshalOpaque(m.Opaque, &extra); err != nil {
		return nil, err
	}
	sent := sentMessage{Role: m.Role, CallID: m.CallID, Content: content{text: m.Text}, Details: extra.Details, signatures: extra.signatures}
	if strings.TrimSpace(m.Text) == "" {
		sent.Content.text = "(empty)"
		if len(m.Calls) > 0 {
			sent.Content.text = ""
		}
	}
	switch extra.ReasoningIn {
	case inReasoningContent:
		sent.ReasoningContent = &m.Reasoning
	case inReasoning:
		sent.Reasoning = m.Reasoning
	case inContent:
		sent.Content.thinking = m.Reasoning
	}
	for _, call := range m.Calls {
		c := sentCall{ID: call.ID, Type: "function"}
		c.Function.Name = fmt.Sprintf("%.64s", cmp.Or(notInName.ReplaceAllString(call.Name, "_"), "unnamed"))
		c.Function.Arguments = call.Arguments
		if !strings.HasPrefix(strings.TrimSpace(call.Arguments), "{") || !json.Valid([]byte(call.Arguments)) {
			c.Function.Arguments = "{}"
		}
		if err := unmarshalOpaque(call.Opaque, &c.signatures); err != nil {
			return nil, err
		}
		sent.Calls = append(sent.Calls, c)
	}
	return marshal(sent)
}

func marshal[T any](value T) ([]byte, error) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	err := enc.Encode(value)
	return bytes.TrimSpace(buf.Bytes()), err
}

// marshalOpaque returns nil if there is nothing to keep.
func marshalOpaque[T kept | signatures](value T) (json.RawMessage, error) {
	encoded, err := marshal(value)
	if blank(encoded) {
		return nil, err
	}
	return encoded, err
}

func unmarshalOpaque[T kept | signatures](opaque json.RawMessage, into *T) error {
	if len(opaque) == 0 {
		return nil
	}
	return json.Unmarshal(opaque, into)
}
