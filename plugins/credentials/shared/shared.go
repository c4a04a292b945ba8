// Package shared is the credentials of a cluster. Each worker has the providers' keys from its own
// environment, and stores none. A job's --env variables are in the shared store until it finishes.
package shared

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/belay-harness/belay/kernel"
	"github.com/belay-harness/belay/plugins/credentials"
	"github.com/belay-harness/belay/plugins/host"
	"github.com/belay-harness/belay/plugins/journal"
	"github.com/belay-harness/belay/plugins/llm"
	"github.com/belay-harness/belay/plugins/store"
	"github.com/belay-harness/belay/session"
)

// Plugin provides the credentials.
var Plugin = kernel.Define("credentials-shared", kernel.NoConfig{}, func(c *kernel.Context, _ kernel.NoConfig) error {
	ctx, stop := context.WithCancel(context.Background())
	v := &vault{ctx: ctx, store: store.Key.Use(c), scope: c.Scope(), shell: llm.OwnShell(), log: host.Key.Use(c).Log}
	v.table = store.Table[map[string]string]{Records: v.store, Kind: "variables"}
	return errors.Join(
		c.Defer(func() error { stop(); return nil }), credentials.Key.Provide(c, v),
		journal.Removing.On(c, func(_ context.Context, job session.Summary) error { return v.Hold(job.ID, credentials.Secrets{}) }),
		journal.Key.Use(c).Subscribe(c, journal.Subscription{
			Topic: "credentials",
			Wants: func(d session.Data, job session.Summary) bool {
				return len(job.Settings.Env) > 0 && journal.Finishes(d, job)
			},
			Deliver: func(_ context.Context, job string, _ session.Event) error { return v.forget(job) },
		}))
}, host.Key, store.Key, journal.Key).Fixed("it holds the keys of the jobs")

type vault struct {
	ctx   context.Context // ends when the plugin stops
	store store.Store
	table store.Table[map[string]string]
	scope *kernel.Scope
	shell llm.Shell
	log   zerolog.Logger
}

func (v *vault) Keep(job string, secrets credentials.Secrets, commit func() error) error {
	if len(secrets.Env) == 0 {
		return commit()
	}
	put := func() error {
		return v.table.Change(v.ctx, job, func(env *map[string]string, _ bool) (bool, error) {
			*env = credentials.Secrets{Env: *env}.With(secrets).Env
			return true, nil
		})
	}
	err := put()
	if err == nil {
		err = commit()
	}
	if err == nil { // another process may have found the job still finished, and forgotten them
		err = put()
	}
	_ = v.forget(job) // the commit may have failed, or left the job finished
	return err
}

func (v *vault) forget(id string) error {
	return v.table.Change(v.ctx, id, func(_ *map[string]string, found bool) (bool, error) {
		job, err := v.store.Job(v.ctx, id)
		if errors.Is(err, store.ErrNotFound) {
			return false, nil
		}
		return found && !job.AtRest(), err
	})
}

func (v *vault) Hold(name string, secrets credentials.Secrets) error {
	return v.table.Change(v.ctx, name, func(env *map[string]string, _ bool) (bool, error) {
		*env = secrets.Env
		return len(*env) > 0, nil
	})
}

// Secrets outwaits a failing store, since without them a command would lack its variables, and its output go unredacted.
func (v *vault) Secrets(job string) credentials.Secrets {
	for {
		env, _, err := v.table.Get(v.ctx, job)
		if err == nil || v.ctx.Err() != nil {
			return credentials.Secrets{Env: env}
		}
		v.log.Warn().Err(err).Str("job", job).Msg("waiting to read a job's variables")
		time.Sleep(time.Second)
	}
}

func (*vault) Login(string, string) error {
	return journal.Invalidf("a cluster stores no key: set the provider's variable where each worker starts")
}

func (v *vault) keys() map[string]string { return v.shell.Keys(llm.Everywhere(v.scope)) }

func (v *vault) LoginKey(endpoint string) string { return v.keys()[endpoint] }

func (v *vault) Keys() []string { return slices.Sorted(maps.Values(v.keys())) }
