package journal

import (
	"cmp"
	"context"
	"errors"

	"github.com/belay-harness/belay/kernel"
	"github.com/belay-harness/belay/plugins/store"
	"github.com/belay-harness/belay/session"
)

// Removing fires before a finished job is removed, so that plugins remove what they
// keep for it. If a listener fails, the job stays, and removing it can be tried again.
var Removing = kernel.NewParallel[session.Summary]("job/removing")

// MayRemove fires before [Removing], unless the removal is forced. A listener's error keeps the job whole.
var MayRemove = kernel.NewParallel[session.Summary]("job/may-remove")

// Removal is how a job is to be removed.
type Removal struct {
	Force  bool // do not ask [MayRemove]
	DryRun bool // remove nothing, and report whether the job would go
}

// Remove removes a job that is at rest, or whose log is damaged, and reports whether it is now gone.
func (j *Journal) Remove(ctx context.Context, id string, how Removal) (gone bool, err error) {
	job, err := j.store.Job(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	if top := job.Settings.Top; top != "" {
		return false, Invalidf("job %s is a subagent, and goes with job %s", id, top)
	}
	if !job.AtRest() {
		if _, err := j.Job(ctx, id); !errors.As(err, new(*DamageError)) {
			return false, err
		}
	}
	if !how.Force {
		if err := MayRemove.Run(ctx, j.scope, job); err != nil {
			return false, err
		}
	}
	if how.DryRun {
		return true, nil
	}
	return j.remove(ctx, job)
}

// remove removes a job's subagents, and then the job, so that an interrupted removal can be tried again.
func (j *Journal) remove(ctx context.Context, job session.Summary) (gone bool, err error) {
	id := job.ID
	subagents, err := j.store.Jobs(ctx, store.Query{Parent: id})
	for _, subagent := range subagents {
		if gone, err := j.remove(ctx, subagent); !gone {
			return false, err
		}
	}
	if err := cmp.Or(err, Removing.Run(ctx, j.scope, job)); err != nil {
		return false, err
	}
	defer j.tell(id)
	err = j.alone(id, func(c *cached) error {
		if now, err := j.store.Job(ctx, id); err != nil || now.Seq != job.Seq && !now.AtRest() { // a message has come meanwhile
			return err
		}
		c.state, gone = nil, true
		return j.store.Remove(ctx, id)
	})
	return gone, err
}
