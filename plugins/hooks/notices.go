package hooks

import (
	"context"
	"slices"
	"sync"

	"github.com/belay-harness/belay/plugins/journal"
	"github.com/belay-harness/belay/plugins/store"
	"github.com/belay-harness/belay/session"
)

// notices says each thing once to a job, also across restarts.
type notices struct {
	store store.Store

	mu   sync.Mutex
	said map[notice]bool // a cache of the logs
}

type notice struct{ job, text string }

const maxCached = 4096

func (n *notices) once(ctx context.Context, job *journal.Job, texts ...string) error {
	for _, text := range texts {
		if err := n.say(ctx, job, text); err != nil {
			return err
		}
	}
	return nil
}

func (n *notices) say(ctx context.Context, job *journal.Job, text string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.said[notice{job.ID, text}] {
		return nil
	}
	logged, err := n.logged(ctx, job.ID, text)
	if err != nil {
		return &journal.StoreError{Err: err}
	}
	if !logged {
		if err := job.Append(ctx, &session.Notice{Text: text}); err != nil {
			return err
		}
	}
	if len(n.said)%maxCached == 0 {
		n.said = map[notice]bool{}
	}
	n.said[notice{job.ID, text}] = true
	return nil
}

func (n *notices) logged(ctx context.Context, job, text string) (bool, error) {
	says := func(e session.Event) bool {
		if e.Type != new(session.Notice).EventType() {
			return false
		}
		data, _ := e.Decode()
		said, ok := data.(*session.Notice)
		return ok && said.Text == text
	}
	for after := int64(0); ; {
		events, err := n.store.Events(ctx, job, after)
		if found := slices.ContainsFunc(events, says); found || err != nil || len(events) == 0 {
			return found, err
		}
		after = events[len(events)-1].Seq
	}
}
