package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/belay-harness/belay/client"
	"github.com/belay-harness/belay/plugins/api"
	"github.com/belay-harness/belay/plugins/checkpoint/snapshot"
	"github.com/belay-harness/belay/plugins/journal"
	"github.com/belay-harness/belay/session"
)

// rewinder is one request to rewind a job.
type rewinder struct {
	*Checkpoints
	client.Rewind
	job   *journal.Job
	files *snapshot.Store

	turn    int // the latest, when the rest was read
	history session.History
	target  session.Mark
}

// rewind saves the files, logs that it has begun, restores, and logs that it has ended.
// It holds the store throughout, so that no checkpoint sees it half done.
func (k *Checkpoints) rewind(request *http.Request, in client.Rewind) (done session.Rewound, err error) {
	ctx := context.WithoutCancel(request.Context())
	r := rewinder{Checkpoints: k, Rewind: in}
	if r.job, err = k.journal.Job(ctx, in.Job); err != nil {
		return done, err
	}
	if err := k.checkHere(r.job); err != nil {
		return done, err
	} else if top := r.job.Settings.Top; top != "" {
		return done, journal.Invalidf("job %s is a subagent: rewind job %s", in.Job, top)
	}
	if r.files, err = k.Open(request.Context(), in.Job, r.job.Settings); err != nil {
		return done, err
	}
	defer r.files.Close()
	var repeated bool
	err = r.job.Update(ctx, func(s *session.State) ([]session.Data, error) {
		if repeated = s.HasInput(in.Input); repeated {
			done = s.History.Rewound
			return nil, nil
		}
		return nil, r.aim(s)
	})
	if err != nil || repeated {
		return done, err
	}
	if r.job.Settings.Pooled {
		return r.rewindPooled(ctx)
	}
	started, err := r.begin(ctx)
	if err != nil {
		return done, err
	}
	done = session.Rewound{Origin: in.Origin, Turn: r.target.Turn, Tree: r.history.Tree}
	if started.Saved != "" {
		restored, err := r.files.Restore(r.job.Settings.Workspace, snapshot.ID(started.Saved), snapshot.ID(r.target.Tree))
		if err != nil {
			return done, fmt.Errorf("the rewind is unfinished, and `belay rewind %s` goes on with it: %w", in.Job, err)
		}
		for _, path := range restored.Lost {
			restored.Failed = append(restored.Failed, path+": it was deleted, and checkpoints hold nothing that is ignored, too large or a .git")
		}
		done.Tree, done.Changed, done.Left, done.Failed = r.target.Tree, restored.Changed, first(20, restored.Left), first(20, restored.Failed)
		if now, err := k.take(ctx, r.files, r.job, r.target.Tree); err == nil { // it differs from the target by whatever was left
			done.Tree = string(now.Tree)
		}
	}
	return done, r.job.Append(ctx, &done)
}

// aim finds where the rewind is bound.
func (r *rewinder) aim(s *session.State) error {
	if summary := s.Summary(); !summary.AtRest() {
		return api.Conflictf("job %s is still at work: wait for it, or `belay cancel %[1]s`", s.ID)
	}
	h, turn := s.History, r.To
	if turn == 0 && !r.Undo {
		turn = h.Latest().Turn
	}
	for _, mark := range slices.Backward(h.Marks) {
		if h.Rewinding != nil && mark.Seq == h.Rewinding.To || h.Rewinding == nil && mark.Turn == turn && r.Undo == (turn == 0) {
			r.turn, r.history, r.target = s.Turn.Number, h, *mark
			return nil
		}
	}
	switch {
	case r.Undo:
		return api.Conflictf("job %s has not been rewound", s.ID)
	case turn == 0:
		return api.Conflictf("job %s is already at its beginning", s.ID)
	}
	return journal.Invalidf("job %s has no turn %d: its last is %d", s.ID, turn, s.Turn.Number)
}

// begin logs the rewind's start, or takes up the one that was interrupted.
func (r *rewinder) begin(ctx context.Context) (*session.RewindStarted, error) {
	started, interrupted := &session.RewindStarted{To: r.target.Seq}, r.history.Rewinding
	switch {
	case r.target.Tree != "":
		now, err := r.take(ctx, r.files, r.job, r.target.Tree, r.history.Latest().From)
		if err != nil {
			return nil, fmt.Errorf("the files cannot be saved first, so nothing was rewound: %w", err)
		}
		lost, err := r.overwritten(now.Tree)
		switch {
		case err != nil:
			return nil, err
		case interrupted != nil && len(lost) == 0:
			return interrupted, nil
		case !r.Force:
			if err := r.refuse(ctx, lost); err != nil {
				return nil, err
			}
		}
		started.Saved = string(now.Tree)
	case writes(r.job.Settings) && !r.Force && !r.Undo && interrupted == nil:
		return nil, api.Conflictf("turn %d has no checkpoint: --force rewinds the conversation, and leaves the files as they are", r.target.Turn)
	}
	return started, r.log(ctx, started)
}

// log commits events, unless the job has had another turn since the rewind took its aim.
func (r *rewinder) log(ctx context.Context, data ...session.Data) error {
	err := r.job.Update(ctx, func(s *session.State) ([]session.Data, error) {
		if s.Turn.Number != r.turn {
			return nil, session.ErrStale
		}
		return data, nil
	})
	if errors.Is(err, session.ErrStale) {
		err = api.Conflictf("job %s has been sent a message meanwhile, so nothing was rewound", r.job.ID)
	}
	return err
}

func (r *rewinder) refuse(ctx context.Context, lost []string) error {
	if len(lost) > 0 {
		return api.Conflictf("the rewind would overwrite changes made outside the job's turns (%s): --force saves them and goes ahead", some(lost))
	}
	others, err := r.writers.beside(ctx, r.job)
	if len(others) > 0 {
		return api.Conflictf("another job is at work in this directory (%s): wait for it, or use --force", some(others))
	}
	return err
}
