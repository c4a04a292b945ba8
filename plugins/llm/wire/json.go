package wire

import (
	"encoding/json"
)

// Blank reports whether a JSON value is absent, or says nothing.
func Blank(value json.RawMessage) bool {
	switch string(value) {
	case "", "null", `""`, "{}", "[]", "false":
		return true
	}
	return false
}

// Loose is a string, for which some services send a number or an object: it is then that value's JSON.
type Loose string

func (l *Loose) UnmarshalJSON(data []byte) error {
	if data[0] == '"' || data[0] == 'n' {
		return json.Unmarshal(data, (*string)(l))
	}
	*l = Loose(data)
	return nil
}
