package cli

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/belay-harness/belay/internal/textfile"
)

// schemaFlag is a JSON Schema, given as it is or as the name of a file.
type schemaFlag json.RawMessage

func (f *schemaFlag) String() string { return string(*f) }
func (*schemaFlag) Type() string     { return "file of JSON" }

func (f *schemaFlag) Set(text string) (err error) {
	if !strings.HasPrefix(strings.TrimSpace(text), "{") {
		if text, err = textfile.Read(text, 1<<20); err != nil {
			return err
		}
	}
	if err := json.Unmarshal([]byte(text), (*json.RawMessage)(f)); err != nil {
		return fmt.Errorf("it is not JSON: %w", err)
	}
	return nil
}
