package repo

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/belay-harness/belay/internal/home"
	"github.com/belay-harness/belay/internal/migrate"
	"github.com/belay-harness/belay/plugins/checkpoint/snapshot"
	"github.com/belay-harness/belay/session"
)

const appliedFormat = 1

// applied is the record of what has left a job's clone.
type applied struct {
	Format  int           `json:"format"`
	Commits []string      `json:"commits,omitempty"` // that the job's branch has been set to
	Trees   []snapshot.ID `json:"trees,omitempty"`   // the clone as it was applied, or as it was forked
}

func appliedPath(s session.Settings) string {
	return filepath.Join(filepath.Dir(s.Workspace), ".applied", filepath.Base(s.Workspace))
}

func loadApplied(s session.Settings) (saved applied, err error) {
	path := appliedPath(s)
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &saved)
	}
	if saved.Format > appliedFormat {
		return applied{}, &migrate.TooNewError{Path: path, Format: saved.Format, Most: appliedFormat}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return applied{}, fmt.Errorf("read %s (remove it, and apply again): %w", path, err)
	}
	return saved, nil
}

func (a applied) save(s session.Settings) error {
	a.Format = appliedFormat
	data, err := json.Marshal(a)
	if err := errors.Join(err, os.MkdirAll(filepath.Dir(appliedPath(s)), 0o700)); err != nil {
		return err
	}
	return home.WriteFile(appliedPath(s), data)
}
