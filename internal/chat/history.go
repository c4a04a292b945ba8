package chat

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"

	"github.com/belay-harness/belay/internal/home"
)

const (
	historyKept  = 500     // entries
	historyEntry = 1 << 18 // bytes; a longer one is remembered only until the chat ends
)

// history is what the user has entered, the oldest first. Its file has a JSON string on each
// line, and is appended to, so that chats which are open at once all add to it.
type history struct {
	path    string
	entries []string
}

func (h *history) load() error {
	text, err := os.ReadFile(h.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	lines := bytes.Split(text, []byte("\n"))
	kept := last(lines, historyKept)
	for _, line := range kept {
		var entry string
		if json.Unmarshal(line, &entry) == nil && entry != "" { // a torn line costs only itself
			h.entries = append(h.entries, entry)
		}
	}
	if len(lines) > 2*historyKept {
		return home.WriteFile(h.path, bytes.Join(kept, []byte("\n")))
	}
	return err
}

func (h *history) add(entry string) error {
	if n := len(h.entries); entry == "" || n > 0 && h.entries[n-1] == entry {
		return nil
	}
	h.entries = append(h.entries, entry)
	line, err := json.Marshal(entry)
	if err != nil || len(line) > historyEntry {
		return err
	}
	file, err := os.OpenFile(h.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(append([]byte("\n"), line...))
	return errors.Join(err, file.Close())
}
