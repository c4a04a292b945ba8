package schedule

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/belay-harness/belay/client"
	"github.com/belay-harness/belay/internal/home"
	"github.com/belay-harness/belay/internal/migrate"
	"github.com/belay-harness/belay/session"
)

const format = 1

var errUnknown = &client.Error{Code: client.NotFound, Message: "there is no such schedule: `belay schedule ls` lists them"}

// files is the directory that has a file for each schedule.
type files string

type file struct {
	Format int `json:"format"`
	client.Schedule
}

func (f files) path(name string) string { return filepath.Join(string(f), name+".json") }

func (f files) read(name string) (client.Schedule, error) {
	if !session.ValidID(name) {
		return client.Schedule{}, errUnknown
	}
	var saved file
	text, err := os.ReadFile(f.path(name))
	if err == nil {
		err = json.Unmarshal(text, &saved)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return saved.Schedule, errUnknown
	case saved.Format > format:
		return saved.Schedule, &migrate.TooNewError{Path: f.path(name), Format: saved.Format, Most: format}
	case err != nil:
		return saved.Schedule, fmt.Errorf("read %s: %w", f.path(name), err)
	}
	return saved.Schedule, nil
}

// all returns those that can be read, by name.
func (f files) all() (all []client.Schedule, err error) {
	all = []client.Schedule{}
	names, _ := fs.Glob(os.DirFS(string(f)), "[^.]*.json") // the pattern is valid
	for _, name := range names {
		if each, failure := f.read(strings.TrimSuffix(name, ".json")); failure != nil {
			err = errors.Join(err, failure)
		} else {
			all = append(all, each)
		}
	}
	return all, err
}

func (f files) write(s client.Schedule) error {
	text, err := json.Marshal(file{format, s})
	if err = errors.Join(err, os.MkdirAll(string(f), 0o700), home.SyncDir(filepath.Dir(string(f)))); err != nil {
		return err
	}
	return home.WriteFile(f.path(s.Name), text)
}

func (f files) remove(name string) error {
	if err := os.Remove(f.path(name)); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return home.SyncDir(string(f))
}
