// Package schedule submits jobs at set times. A file in the home says what each
// schedule is, and a Temporal Schedule, which holds only its name and times, fires it.
package schedule

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/belay-harness/belay/client"
	"github.com/belay-harness/belay/kernel"
	"github.com/belay-harness/belay/plugins/api"
	"github.com/belay-harness/belay/plugins/credentials"
	"github.com/belay-harness/belay/plugins/host"
	"github.com/belay-harness/belay/plugins/journal"
	"github.com/belay-harness/belay/plugins/relay"
	"github.com/belay-harness/belay/plugins/store"
	"github.com/belay-harness/belay/session"
	"github.com/belay-harness/belay/workflows"
)

// Key finds the schedules.
var Key = kernel.NewKey[*Schedules]("schedules")

// Plugin keeps the schedules.
var Plugin = kernel.Define("schedules", kernel.NoConfig{}, func(c *kernel.Context, _ kernel.NoConfig) error {
	h := host.Key.Use(c)
	s := &Schedules{
		files: files(h.Home.Path("schedules")), jobs: api.SubmitterKey.Use(c), journal: journal.Key.Use(c), credentials: credentials.Key.Use(c),
		clock: clock{relay.TemporalKey.Use(c).Client.ScheduleClient(), workflows.Queue(store.Key.Use(c).ID())}, ready: h.Ready,
		scope: c.Scope(),
	}
	return errors.Join(
		Key.Provide(c, s),
		api.AddRoute(c, "schedule-add", "Add a schedule", api.Write, s.add),
		api.AddRoute(c, "schedule-list", "List the schedules", api.Read, s.list),
		api.AddRoute(c, "schedule-pause", "Pause or resume a schedule", api.Write, s.pause),
		api.AddRoute(c, "schedule-remove", "Remove a schedule, and leave its jobs", api.Write, s.remove),
		host.Busy.On(c, s.busy),
		c.Go(func(ctx context.Context) {
			if err := s.sync(ctx); err != nil && ctx.Err() == nil {
				h.Log.Error().Err(err).Msg("not every schedule is set in Temporal")
			}
		}))
}, host.Key, api.SubmitterKey, journal.Key, credentials.Key, relay.TemporalKey, store.Key).Fixed("it holds the schedules")

// Schedules are a home's schedules.
type Schedules struct {
	files       files
	clock       clock
	jobs        api.Submitter
	journal     *journal.Journal
	credentials credentials.Credentials
	ready       <-chan struct{}
	scope       *kernel.Scope

	mu sync.Mutex // held over each change
}

func holder(name string) string { return "schedule/" + name }

// sync makes Temporal agree with the files, after a crash or a move to another Temporal.
func (s *Schedules) sync(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	all, err := s.files.all()
	for _, each := range all {
		err = errors.Join(err, s.clock.set(ctx, each))
	}
	return err
}

func (s *Schedules) busy(context.Context, struct{}) (bool, error) {
	all, err := s.files.all()
	for _, each := range all {
		if !each.Paused {
			return true, err
		}
	}
	return false, err
}

func (s *Schedules) add(r *http.Request, in client.Schedule) (client.Schedule, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ctx := context.WithoutCancel(r.Context())
	if !session.ValidID(in.Name) || len(in.Name) > 60 {
		return in, journal.Invalidf("%.70q cannot name a schedule: use up to 60 letters, digits, dots, dashes and underscores", in.Name)
	}
	if _, err := time.LoadLocation(in.Zone); err != nil || in.Zone == "Local" {
		return in, journal.Invalidf("unknown time zone %q: give one such as Europe/Paris or UTC", in.Zone)
	}
	if old, err := s.files.read(in.Name); err == nil && old.Job.Input == in.Job.Input {
		return s.describe(ctx, old)
	} else if !errors.Is(err, errUnknown) {
		return in, cmp.Or(err, error(&client.Error{Code: client.Conflict, Message: "there is already a schedule named " + in.Name + ": remove it first"}))
	}
	job, err := s.jobs.Vet(ctx, in.Job)
	if err != nil {
		return in, err
	}
	secrets := credentials.Secrets{Env: job.Env}
	job.Env = nil
	added := client.Schedule{Name: in.Name, Cron: in.Cron, Zone: in.Zone, Job: job}
	// The file comes last. Until it is there, a firing only removes what came before.
	if err = errors.Join(s.clock.remove(ctx, added.Name), s.clock.set(ctx, added)); err == nil {
		added, err = s.describe(ctx, added)
	}
	if err == nil && added.Next.IsZero() {
		err = journal.Invalidf("%q names no time in the future", in.Cron)
	}
	if err == nil {
		err = s.credentials.Hold(holder(added.Name), secrets)
	}
	if err == nil {
		err = s.files.write(added)
	}
	if err != nil {
		_ = s.forget(ctx, added.Name)
	}
	return added, err
}

func (s *Schedules) describe(ctx context.Context, each client.Schedule) (_ client.Schedule, err error) {
	if each.Next = (time.Time{}); !each.Paused {
		each.Next, err = s.clock.next(ctx, each.Name)
	}
	return each, err
}

func (s *Schedules) list(r *http.Request, _ struct{}) ([]client.Schedule, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	all, err := s.files.all()
	for i := 0; i < len(all) && err == nil; i++ {
		all[i], err = s.describe(r.Context(), all[i])
	}
	return all, err
}

func (s *Schedules) pause(r *http.Request, in client.Schedule) (client.Schedule, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	each, err := s.files.read(in.Name)
	if err != nil {
		return each, err
	}
	each.Paused = in.Paused
	if err := s.files.write(each); err != nil {
		return each, err
	}
	if err := s.clock.set(r.Context(), each); err != nil {
		return each, err
	}
	return s.describe(r.Context(), each)
}

func (s *Schedules) remove(r *http.Request, in client.Schedule) (struct{}, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := s.files.read(in.Name); errors.Is(err, errUnknown) {
		return struct{}{}, err
	}
	return struct{}{}, s.forget(r.Context(), in.Name)
}

func (s *Schedules) forget(ctx context.Context, name string) error {
	return errors.Join(s.files.remove(name), s.credentials.Hold(holder(name), credentials.Secrets{}), s.clock.remove(ctx, name))
}
