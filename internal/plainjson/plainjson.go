// Package plainjson writes JSON that leaves <, > and & as they are, since code and commands are full of them.
package plainjson

import (
	"bytes"
	"encoding/json"
	"io"
)

// NewEncoder writes a line for each value.
func NewEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder
}

// Marshal encodes a value on one line, with no newline at its end.
func Marshal[T any](value T) ([]byte, error) {
	var buf bytes.Buffer
	err := NewEncoder(&buf).Encode(value)
	return bytes.TrimSpace(buf.Bytes()), err
}
