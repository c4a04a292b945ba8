package repo

import (
	"context"
	"net/http"
	"slices"

	"github.com/belay-harness/belay/client"
	"github.com/belay-harness/belay/plugins/checkpoint/snapshot"
	"github.com/belay-harness/belay/plugins/store"
)

// applied is the record of what has left a job's clone.
type applied struct {
	Commits []string      `json:"commits,omitempty"` // that the job's branch may have been set to
	Trees   []snapshot.ID `json:"trees,omitempty"`   // the clone as it was applied, or as it was forked
}

func (p plugin) applied() store.Table[applied] {
	return store.Table[applied]{Records: p.jobs, Kind: "applied"}
}

func (p plugin) receive(r *http.Request, receipt client.Receipt) (struct{}, error) {
	if _, err := p.jobs.Job(r.Context(), receipt.Job); err != nil {
		return struct{}{}, err
	}
	return struct{}{}, p.markApplied(r.Context(), receipt.Job, snapshot.ID(receipt.Tree))
}

func (p plugin) markApplied(ctx context.Context, job string, tree snapshot.ID) error {
	return p.applied().Change(ctx, job, func(record *applied, _ bool) (bool, error) {
		if tree != "" && !slices.Contains(record.Trees, tree) {
			record.Trees = append(record.Trees, tree)
		}
		return true, nil
	})
}
