package session

import (
	"encoding/json"
	"sync/atomic"
)

// Role says who a message is from.
type Role string

// The roles.
const (
	User      Role = "user"
	Assistant Role = "assistant"
	Tool      Role = "tool"
)

// Message is one item of what the model sees. It is never changed once made.
type Message struct {
	Seq  int64 // of the event that it came from
	Role Role
	Content
	Key     CallKey // of the call that a tool's message answers,
	CallID  string  // and its id
	IsError bool
	Fact    string // as in [UserMessage]
	Remark  bool   // likewise

	encoded atomic.Pointer[encoding]
}

// FromPerson reports whether a person said it.
func (m *Message) FromPerson() bool { return m.Role == User && m.Fact == "" && !m.Remark }

// Content is the body of a message. Only a tool's has images, and only the assistant's has the rest.
type Content struct {
	Text      string      `json:"text"`
	Images    []Image     `json:"images,omitempty"`
	Reasoning string      `json:"reasoning,omitempty"`
	Calls     []ModelCall `json:"calls,omitempty"`
	// Opaque is what the provider must be given back, in a form of the provider's choosing.
	Opaque json.RawMessage `json:"opaque,omitempty"`
}

// Image is a picture that a tool shows to the model.
type Image struct {
	MediaType string `json:"media_type"` // image/png, image/jpeg, image/gif or image/webp
	Data      []byte `json:"data"`
	Width     int    `json:"width,omitempty"`
	Height    int    `json:"height,omitempty"`
}

// ModelCall is a tool call as the model wrote it.
type ModelCall struct {
	ID        string          `json:"id"` // unique in the job
	Name      string          `json:"name"`
	Arguments string          `json:"arguments"`        // not always valid JSON
	Opaque    json.RawMessage `json:"opaque,omitempty"` // as in [Content]
}

type encoding struct {
	format string
	bytes  []byte
}

// Encoded returns the message in a provider's wire format. The result is kept,
// so that a step encodes only the messages that are new.
func (m *Message) Encoded(format string, encode func(*Message) ([]byte, error)) ([]byte, error) {
	if kept := m.encoded.Load(); kept != nil && kept.format == format {
		return kept.bytes, nil
	}
	bytes, err := encode(m)
	if err == nil {
		m.encoded.Store(&encoding{format, bytes})
	}
	return bytes, err
}
