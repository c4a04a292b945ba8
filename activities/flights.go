package activities

import (
	"context"
	"sync"

	"github.com/belay-harness/belay/kernel"
)

// flights is the work under way in this process. Work belongs to the worker, and
// not to the activity that began it: when an attempt times out, or its run
// continues as new, the stream or the tool goes on, and the next attempt waits for it.
type flights struct {
	ctx      context.Context
	shutdown context.CancelFunc

	mu     sync.Mutex
	active map[route]*flight
}

// route says which piece of which job's work a flight is.
type route struct{ job, piece string }

type flight struct {
	cancel context.CancelCauseFunc
	landed chan struct{}
}

func newFlights() *flights {
	f := &flights{active: map[route]*flight{}}
	f.ctx, f.shutdown = context.WithCancel(context.Background())
	return f
}

// fly runs work once no other flight is on its route, and waits for it until
// ctx ends. work must be safe to repeat, since what it waited for may have done it.
func fly[T any](ctx context.Context, f *flights, r route, work func(context.Context) (T, error)) (T, error) {
	for {
		var result, none T
		var err error
		current, ours := f.launch(r, func(ctx context.Context) {
			err = kernel.Contain(func() (err error) { result, err = work(ctx); return err })
		})
		if current == nil {
			return none, f.ctx.Err()
		}
		select {
		case <-ctx.Done():
			return none, ctx.Err()
		case <-current.landed:
			if ours {
				return result, err
			}
		}
	}
}

// launch returns the route's flight, which it starts if there is none. After close it returns nil.
func (f *flights) launch(r route, work func(context.Context)) (current *flight, started bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if current = f.active[r]; current != nil || f.ctx.Err() != nil {
		return current, false
	}
	ctx, cancel := context.WithCancelCause(f.ctx)
	current = &flight{cancel: cancel, landed: make(chan struct{})}
	f.active[r] = current
	go func() {
		work(ctx)
		cancel(nil)
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.active, r)
		close(current.landed)
	}()
	return current, true
}

// ground ends a job's flights, or everyone's for "", and waits for them.
func (f *flights) ground(job string, cause error) {
	var grounded []*flight
	f.mu.Lock()
	for r, current := range f.active {
		if job == "" || r.job == job {
			current.cancel(cause)
			grounded = append(grounded, current)
		}
	}
	f.mu.Unlock()
	for _, current := range grounded {
		<-current.landed
	}
}

func (f *flights) close() {
	f.shutdown()
	f.ground("", nil)
}
