package checkpoint

import (
	"context"
	"fmt"
	"strings"

	"github.com/belay-harness/belay/internal/bounds"
	"github.com/belay-harness/belay/plugins/agent"
	"github.com/belay-harness/belay/plugins/journal"
	"github.com/belay-harness/belay/plugins/store"
	"github.com/belay-harness/belay/session"
)

// neighbours names the fact.
const neighbours = "neighbours"

// writersBeside lists the other unfinished jobs that may write to some of a job's workspace.
func (k *Checkpoints) writersBeside(ctx context.Context, job *journal.Job) (ids []string, err error) {
	if !writes(job.Settings) || job.Settings.Repo != "" {
		return nil, nil
	}
	others, err := k.jobs.Jobs(ctx, store.Query{Statuses: session.Unfinished})
	if err != nil {
		return nil, &journal.StoreError{Err: err}
	}
	for _, other := range others {
		ours, theirs := job.Settings, other.Settings
		overlaps := bounds.Within(ours.Workspace, theirs.Workspace) || bounds.Within(theirs.Workspace, ours.Workspace)
		if overlaps && other.ID != job.ID && writes(theirs) && theirs.Repo == "" && theirs.HomeID == ours.HomeID {
			ids = append(ids, other.ID)
		}
	}
	return ids, nil
}

func (k *Checkpoints) tellOfNeighbours(ctx context.Context, entry agent.Entry) (string, error) {
	if entry.Step > 1 {
		return "", nil
	}
	ids, err := k.writersBeside(ctx, entry.Job)
	if len(ids) == 0 {
		return "", err
	}
	text := fmt.Sprintf("Another job can write to this directory (%s), and diffs and rewinds cannot tell their changes apart. --repo gives a job its own clone.", some(ids))
	err = entry.Job.Warn(ctx, text)
	return "<context>Another job may change files in this workspace while you work. Leave changes that you did not make.</context>", err
}

func some(names []string) string { return strings.Join(first(5, names), ", ") }

func first(n int, names []string) []string {
	if len(names) <= n {
		return names
	}
	return append(names[:n:n], fmt.Sprintf("and %d more", len(names)-n))
}
