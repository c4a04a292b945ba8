package repo

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/belay-harness/belay/internal/home"
	"github.com/belay-harness/belay/plugins/api"
	"github.com/belay-harness/belay/plugins/checkpoint/snapshot"
	"github.com/belay-harness/belay/session"
)

// refuseUnapplied keeps a job whose clone may hold the only copy of its work.
func (p plugin) refuseUnapplied(ctx context.Context, job session.Summary) error {
	if job.Settings.Repo == "" || job.Settings.Mode == session.ReadOnly {
		return nil
	}
	if _, err := os.Lstat(job.Settings.Workspace); errors.Is(err, fs.ErrNotExist) && !job.Settings.Pooled {
		return nil
	}
	switch unapplied, err := p.unapplied(ctx, job); {
	case err != nil:
		return api.Conflictf("job %s may have work that was never applied, and `belay rm --force %[1]s` discards it: %v", job.ID, err)
	case unapplied:
		return api.Conflictf("job %s has work that was never applied: `belay apply %[1]s` keeps it, and `belay rm --force %[1]s` discards it", job.ID)
	}
	return nil
}

// unapplied reports whether a clone's files and branches are neither as the job found them, nor as they were at any apply.
func (p plugin) unapplied(ctx context.Context, job session.Summary) (bool, error) {
	record, _, err := p.applied().Get(ctx, job.ID)
	if err != nil {
		return false, err
	}
	log, err := p.journal.Job(ctx, job.ID)
	if err != nil {
		return false, err
	}
	known, begun, stranded := record.Trees, false, false
	err = log.Read(ctx, func(s *session.State) {
		stranded = s.Stranded()
		if begun = len(s.History.Marks) > 0 && (!s.Settings.Pooled || s.Saves.Tree != ""); begun && s.History.Marks[0].Tree != "" {
			known = append(known, snapshot.ID(s.History.Marks[0].Tree))
		}
	})
	if err != nil || !begun || stranded {
		return stranded, err
	} else if len(known) == 0 {
		return false, errors.New("its first turn has no checkpoint")
	}
	now, err := p.snapshot(ctx, job)
	if err != nil {
		return false, err
	}
	stored, err := p.checkpoints.Open(ctx, job.ID, job.Settings)
	if err != nil {
		return false, err
	}
	defer stored.Close()
	for _, tree := range known {
		if differences, err := stored.Differences(tree, now); err != nil || !slices.ContainsFunc(differences, isWork) {
			return false, err
		}
	}
	return true, nil
}

// isWork leaves out what is ignored, and the index, which even `git status` rewrites.
func isWork(c snapshot.Change) bool {
	matters := func(e snapshot.Entry) bool {
		return e.Kind != snapshot.Absent && e.Kind != snapshot.Skipped && e.Kind != snapshot.Dir
	}
	return c.Path != ".git/index" && (matters(c.Old) || matters(c.New))
}

// snapshot records a clone as it now is, as a checkpoint would.
func (p plugin) snapshot(ctx context.Context, job session.Summary) (tree snapshot.ID, err error) {
	if job.Settings.Pooled { // only its turns change it
		log, err := p.journal.Job(ctx, job.ID)
		if err == nil {
			err = log.Read(ctx, func(s *session.State) { tree = snapshot.ID(s.History.Tree) })
		}
		return tree, err
	}
	stored, err := p.checkpoints.Open(ctx, job.ID, job.Settings)
	if err != nil {
		return "", err
	}
	defer stored.Close()
	now, err := stored.Take(ctx, job.ID, p.checkpoints.Source(job.Settings))
	return now.Tree, err
}

func (p plugin) onRemoving(ctx context.Context, job session.Summary) error {
	switch s := job.Settings; {
	case s.Repo == "" || s.Parent != "":
		return nil
	case !s.Pooled: // else its worker removes it
		if err := home.Discard(s.Workspace); err != nil {
			return err
		}
	}
	return p.applied().Delete(ctx, job.ID)
}
