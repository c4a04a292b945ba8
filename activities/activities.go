// Package activities connects the workflow to the plugins: each activity finds
// a service, and calls it for a job.
package activities

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"

	"github.com/belay-harness/belay/kernel"
	"github.com/belay-harness/belay/plugins/agent"
	"github.com/belay-harness/belay/plugins/journal"
	"github.com/belay-harness/belay/plugins/store"
	"github.com/belay-harness/belay/plugins/tools"
	"github.com/belay-harness/belay/session"
	"github.com/belay-harness/belay/workflows"
)

// Needs are the services without which no job can run.
var Needs = []kernel.Need{journal.Key, agent.Key, tools.Key}

// patience is how long TryCall waits. The workflow takes no signal meanwhile.
const patience = 50 * time.Millisecond

// Activities are one worker's.
type Activities struct {
	scope   *kernel.Scope
	homeID  string
	flights *flights
}

// New returns activities that use the plugins of a scope.
func New(scope *kernel.Scope, homeID string) *Activities {
	return &Activities{scope: scope, homeID: homeID, flights: newFlights()}
}

// Close detaches from the work in flight, and waits for that. Commands run on.
func (a *Activities) Close() { a.flights.close() }

// Register registers the activities with a Temporal worker.
func (a *Activities) Register(w worker.ActivityRegistry) {
	w.RegisterActivityWithOptions(a.step, activity.RegisterOptions{Name: workflows.ActivityStep})
	w.RegisterActivityWithOptions(a.tryCall, activity.RegisterOptions{Name: workflows.ActivityTryCall})
	w.RegisterActivityWithOptions(a.call, activity.RegisterOptions{Name: workflows.ActivityCall})
	w.RegisterActivityWithOptions(a.record, activity.RegisterOptions{Name: workflows.ActivityRecord})
	w.RegisterActivityWithOptions(a.cancel, activity.RegisterOptions{Name: workflows.ActivityCancel})
}

func (a *Activities) step(ctx context.Context, in workflows.StepInput) (session.Next, error) {
	defer heartbeat(ctx)()
	return fly(ctx, a.flights, route{in.Job, "step"}, func(ctx context.Context) (session.Next, error) {
		job, loop, err := find(ctx, a.scope, in.Job, agent.Key)
		if err != nil {
			return session.Next{}, err
		}
		return loop.Advance(ctx, job, in.Turn)
	})
}

func (a *Activities) call(ctx context.Context, in workflows.CallInput) (workflows.CallOutput, error) {
	defer heartbeat(ctx)()
	return a.run(ctx, in)
}

func (a *Activities) tryCall(ctx context.Context, in workflows.CallInput) (workflows.CallOutput, error) {
	brief, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	out, err := a.run(brief, in)
	out.Pending = out.Pending || err != nil // an ordinary activity will meet the error again, and report it
	return out, nil
}

func (a *Activities) run(ctx context.Context, in workflows.CallInput) (workflows.CallOutput, error) {
	return fly(ctx, a.flights, route{in.Job, string(in.Call)}, func(ctx context.Context) (out workflows.CallOutput, err error) {
		job, pipeline, err := find(ctx, a.scope, in.Job, tools.Key)
		if err != nil || job.Settings.HomeID != a.homeID {
			return workflows.CallOutput{Pending: true}, err
		}
		out.Wait, err = pipeline.Run(ctx, job, in.Call)
		return out, err
	})
}

func (a *Activities) cancel(ctx context.Context, id string) error {
	defer heartbeat(ctx)()
	job, loop, err := find(ctx, a.scope, id, agent.Key)
	if err != nil {
		return err
	}
	asked := false
	if err := job.Read(ctx, func(s *session.State) { asked = s.Cancelling }); err != nil || !asked {
		return err
	}
	a.flights.ground(id, journal.ErrCancelled)
	return loop.Cancel(ctx, job)
}

// find returns a job, and the service that its scope has for a key.
func find[T any](ctx context.Context, scope *kernel.Scope, id string, key kernel.Key[T]) (job *journal.Job, service T, err error) {
	j, err := journal.Key.Find(scope)
	if err == nil {
		job, err = j.Job(ctx, id)
	}
	if errors.Is(err, store.ErrNotFound) {
		err = temporal.NewNonRetryableApplicationError(err.Error(), "NoSuchJob", nil)
	}
	if err == nil {
		service, err = key.Find(job.Scope)
	}
	return job, service, err
}

// heartbeat tells Temporal that the activity is alive until stop is called,
// whatever the plugins are waiting for.
func heartbeat(ctx context.Context) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	go func() {
		tick := time.NewTicker(workflows.HeartbeatTimeout / 4)
		defer tick.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-tick.C:
				activity.RecordHeartbeat(ctx)
			}
		}
	}()
	return stop
}
