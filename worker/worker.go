// Package worker is the daemon: it mounts a profile's plugins, connects them to
// Temporal, embedded or not, and runs jobs until it is told to stop.
package worker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/rs/zerolog"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/belay-harness/belay/activities"
	"github.com/belay-harness/belay/internal/build"
	"github.com/belay-harness/belay/internal/home"
	"github.com/belay-harness/belay/kernel"
	"github.com/belay-harness/belay/plugins/host"
	"github.com/belay-harness/belay/plugins/relay"
	"github.com/belay-harness/belay/plugins/store"
	"github.com/belay-harness/belay/session"
	"github.com/belay-harness/belay/worker/profile"
	"github.com/belay-harness/belay/workflows"
)

// Options configure a daemon.
type Options struct {
	profile.Source
	Catalogue []kernel.Plugin // the plugins that the profile can name
	Log       zerolog.Logger
	IdleExit  time.Duration // how long to stay with nothing to do, or 0 for ever
	Standby   bool          // if the home has a daemon, wait to take its place
	Inherit   bool          // use the profile and patches of a daemon that crashed, or left jobs unfinished
	Ready     func()        // called once it takes jobs
}

// Run serves the home until ctx ends or the daemon is asked to stop. Stopping
// is never a cancel: commands run on, and the next daemon takes the jobs up.
func Run(ctx context.Context, o Options) error {
	executable, err := os.Executable()
	if err != nil {
		return err
	}
	stamp, err := build.Of(executable)
	if err != nil {
		return err
	}
	unlock, err := lock(ctx, o.Home, o.Standby)
	if err != nil {
		return err
	}
	defer unlock()
	rows, err := o.compose()
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	ready := make(chan struct{})
	h := &host.Host{Home: o.Home, Log: o.Log, Build: stamp, Ready: ready, Stop: stop, IdleExit: o.IdleExit}
	if h.HomeID, err = o.Home.ID(); err != nil {
		return err
	}

	tree := kernel.New(func(err error) { o.Log.Error().Err(err).Send() })
	defer tree.Close()
	if err := boot(ctx, tree, h, rows); err != nil {
		return err
	}
	if err := leaveNote(o.Source); err != nil {
		return err
	}
	close(ready)
	o.Ready()
	o.Log.Info().Str("home", string(o.Home)).Str("version", stamp.Version).Int("pid", os.Getpid()).Msg("serving")
	<-ctx.Done()
	o.Log.Info().Msg("stopping")
	return windDown(context.WithoutCancel(ctx), tree.Root(), o.Home)
}

func (o *Options) compose() (rows []kernel.Row, err error) {
	if o.Inherit {
		o.Source, err = inherit(o.Source)
	}
	if err == nil {
		o.Source, err = o.Absolute()
	}
	if err != nil {
		return nil, err
	}
	return profile.Compose(o.Source, o.Catalogue)
}

// windDown stops input. What follows it, closing the tree, detaches from the jobs.
func windDown(ctx context.Context, scope *kernel.Scope, h home.Home) error {
	if err := host.Stopping.Run(ctx, scope, struct{}{}); err != nil {
		return err
	}
	jobs, err := store.Key.Find(scope)
	if err != nil {
		return err
	}
	if open, err := jobs.Jobs(ctx, store.Query{Statuses: session.Unfinished, Limit: 1}); err != nil || len(open) > 0 {
		return err
	}
	return dropNote(h)
}

// boot mounts the profile, and only then Temporal, so that a home which the
// plugins refuse is left as it was.
func boot(ctx context.Context, tree *kernel.Tree, h *host.Host, rows []kernel.Row) error {
	tree.Mount(tree.Root(), kernel.Inline("host", func(c *kernel.Context) error { return host.Key.Provide(c, h) }))
	tree.Mount(tree.Root(), rows...)
	if err := tree.Err(); err != nil {
		if _, pending := errors.AsType[*kernel.PendingError](err); !pending {
			return err
		}
	}
	tree.Mount(tree.Root(),
		kernel.Inline("temporal", func(c *kernel.Context) error { return connect(ctx, c, h) }),
		kernel.Inline("worker", func(c *kernel.Context) error { return poll(c, h) }, append(activities.Needs, relay.TemporalKey, store.Key)...),
	)
	return tree.Err()
}

// poll starts the Temporal workers: one for the store's workflows, and one for the home's workspaces.
func poll(c *kernel.Context, h *host.Host) error {
	temporal := relay.TemporalKey.Use(c)
	acts := activities.New(c.Scope(), h.HomeID)
	if err := c.Defer(func() error { acts.Close(); return nil }); err != nil {
		return err
	}
	sdkworker.SetBinaryChecksum(h.Build.Version) // or the SDK would hash the executable, which takes 250 ms
	options := sdkworker.Options{
		MaxConcurrentWorkflowTaskPollers:   8,
		MaxConcurrentActivityTaskPollers:   8,
		MaxConcurrentActivityExecutionSize: 10_000, // activities mostly wait, for a model or a command
		StickyScheduleToStartTimeout:       workflows.TaskTimeout,
		DeadlockDetectionTimeout:           time.Minute, // a machine that sleeps or swaps is not a deadlock
		OnFatalError:                       func(err error) { h.Log.Error().Err(err).Msg("Temporal refuses this worker"); h.Stop() },
	}
	turns := sdkworker.New(temporal.Client, workflows.Queue(store.Key.Use(c).ID()), options)
	turns.RegisterWorkflow(workflows.Turn)
	options.DisableWorkflowWorker = true
	for _, w := range []sdkworker.Worker{turns, sdkworker.New(temporal.Client, workflows.WorkspaceQueue(h.HomeID), options)} {
		acts.Register(w)
		if err := w.Start(); err != nil {
			return fmt.Errorf("start a worker on Temporal at %s: %w", temporal.Address, err)
		}
		if err := c.Defer(func() error { w.Stop(); return nil }); err != nil {
			return err
		}
	}
	return nil
}
