package budget

import (
	"context"
	"sync"
	"time"

	"github.com/belay-harness/belay/plugins/store"
	"github.com/belay-harness/belay/session"
)

// ledger is what each job has cost today. It reads the store once a day. After
// that it hears from each job as it steps, and rereads those that have just stepped,
// since a job's last step is followed by no other.
type ledger struct {
	store store.Store

	mu    sync.Mutex
	date  string
	costs map[string]float64
	live  map[string]time.Time // when each job that may still be spending was last read
}

func (l *ledger) today(ctx context.Context, job string, day session.Day) (total float64, err error) {
	if shared, is := l.store.(store.Shared); is { // other processes' jobs are never heard from
		return shared.Spent(ctx, time.Now().UTC().Format(time.DateOnly))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if date := time.Now().UTC().Format(time.DateOnly); date != l.date {
		jobs, err := l.store.Jobs(ctx, store.Query{})
		if err != nil {
			return 0, err
		}
		l.date, l.costs, l.live = date, map[string]float64{}, map[string]time.Time{}
		for _, summary := range jobs {
			l.note(summary.ID, summary.Day, summary.Status == session.StatusRunning)
		}
	}
	_, stepping := l.live[job]
	l.note(job, day, true)
	for id, read := range l.live {
		if id != job && (!stepping || time.Since(read) > time.Second) {
			summary, _ := l.store.Job(ctx, id) // one that has been removed keeps its cost
			l.note(id, summary.Day, summary.Status == session.StatusRunning)
		}
	}
	for _, cost := range l.costs {
		total += cost
	}
	return total, nil
}

func (l *ledger) note(job string, day session.Day, live bool) {
	if day.Date == l.date {
		l.costs[job] = day.CostUSD
	}
	if delete(l.live, job); live {
		l.live[job] = time.Now()
	}
}
