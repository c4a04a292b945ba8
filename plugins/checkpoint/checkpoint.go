// Package checkpoint records a workspace's files at each turn's start and end,
// and serves `belay diff` and `belay rewind` from them.
//
// The log names each checkpoint, and a store in the home holds its files. Jobs in
// one directory, or on one repository, share a store; a pooled job's are in the cluster's. The plugin keeps nothing else,
// so whoever next needs a checkpoint that a crash or a reload interrupted takes it.
package checkpoint

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/belay-harness/belay/internal/bounds"
	"github.com/belay-harness/belay/internal/home"
	"github.com/belay-harness/belay/kernel"
	"github.com/belay-harness/belay/plugins/agent"
	"github.com/belay-harness/belay/plugins/api"
	"github.com/belay-harness/belay/plugins/checkpoint/snapshot"
	"github.com/belay-harness/belay/plugins/host"
	"github.com/belay-harness/belay/plugins/journal"
	"github.com/belay-harness/belay/plugins/prompt"
	"github.com/belay-harness/belay/plugins/store"
	"github.com/belay-harness/belay/plugins/tools"
	"github.com/belay-harness/belay/session"
)

// Config limits what is checkpointed.
type Config struct {
	MaxFiles   int           `yaml:"max_files"`    // a workspace with more files and directories has no checkpoints
	MaxMiB     int64         `yaml:"max_mib"`      // nor has one whose files come to more than this
	MaxFileMiB int64         `yaml:"max_file_mib"` // a larger file is left out
	Timeout    time.Duration `yaml:"timeout"`      // a checkpoint that takes longer is given up
}

// Validate refuses limits that nothing could meet.
func (c Config) Validate() error {
	if c.MaxFiles < 1 || c.MaxMiB < 1 || c.MaxFileMiB < 1 || c.MaxFileMiB > 900 || c.Timeout <= 0 {
		return errors.New("every limit must be positive, and max_file_mib at most 900")
	}
	return nil
}

// Key finds the checkpoints.
var Key = kernel.NewKey[*Checkpoints]("checkpoints")

// Plugin takes checkpoints. Its row goes before those that run a command as a turn stops.
var Plugin = kernel.Define("checkpoints", Config{MaxFiles: 200_000, MaxMiB: 2048, MaxFileMiB: 64, Timeout: 30 * time.Second}, func(c *kernel.Context, config Config) error {
	k := &Checkpoints{config: config, home: host.Key.Use(c).Home, homeID: host.Key.Use(c).HomeID, journal: journal.Key.Use(c), jobs: store.Key.Use(c), due: make(chan *journal.Job, 256)}
	k.writers = &writers{jobs: k.jobs, home: k.homeID, workspaces: map[string]string{}}
	return errors.Join(
		Key.Provide(c, k), journal.Committed.On(c, k.writers.hear), c.Go(k.takeDue),
		agent.Request.On(c, k.onRequest), tools.Execute.On(c, k.onExecute), agent.TurnEnding.On(c, k.end),
		agent.TurnStopping.On(c, func(ctx context.Context, s agent.Stopping) (string, error) { return "", k.start(ctx, s.Job) }),
		prompt.Fact(c, neighbours, k.tellOfNeighbours),
		journal.Removing.On(c, k.onRemoving), journal.Forking.On(c, k.onForking),
		api.AddRoute(c, "diff", "Show what a job has changed", api.Read, k.diff),
		api.AddRoute(c, "rewind", "Take a finished job's files and conversation back", api.Write, k.rewind),
	)
}, host.Key, journal.Key, store.Key)

// Checkpoints are every job's.
type Checkpoints struct {
	config  Config
	home    home.Home
	homeID  string
	journal *journal.Journal
	jobs    store.Store
	due     chan *journal.Job
	writers *writers
}

// Open waits for the store that holds a job's checkpoints.
func (k *Checkpoints) Open(ctx context.Context, job string, s session.Settings) (*snapshot.Store, error) {
	if objects, shared := k.jobs.(store.Objects); shared && s.Pooled {
		return snapshot.OpenShared(ctx, objects, job)
	}
	return snapshot.Open(ctx, k.home.Path("checkpoints", fmt.Sprintf("%.16x.db", sha256.Sum256([]byte(cmp.Or(s.Repo, s.Workspace))))))
}

// take reads a job's workspace. What the tracked checkpoints hold is recorded, whatever has been ignored since.
func (k *Checkpoints) take(ctx context.Context, files *snapshot.Store, job *journal.Job, tracked ...string) (snapshot.Taken, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, k.config.Timeout, fmt.Errorf("reading %s took more than %s, %w", job.Settings.Workspace, k.config.Timeout, snapshot.ErrLimit))
	defer cancel()
	source := k.Source(job.Settings)
	source.MaxFiles, source.MaxBytes = k.config.MaxFiles, k.config.MaxMiB<<20
	if err := job.Read(ctx, func(s *session.State) { source.Last = snapshot.ID(cmp.Or(s.History.Tree, s.Saves.Tree)) }); err != nil {
		return snapshot.Taken{}, err
	}
	for _, tree := range tracked {
		source.Tracked = append(source.Tracked, snapshot.ID(tree))
	}
	return files.Take(ctx, job.ID, source)
}

// Source is what a job's checkpoints record, without their limits on the whole.
func (k *Checkpoints) Source(s session.Settings) snapshot.Source {
	return snapshot.Source{Root: s.Workspace, Hidden: bounds.Hidden(k.home, s), Refs: s.Repo != "", MaxFileBytes: k.config.MaxFileMiB << 20}
}

// writes reports whether a job has checkpoints. What a subagent writes is in those of the job at the top.
func writes(s session.Settings) bool { return s.Mode != session.ReadOnly && s.Parent == "" }

// unstarted reports whether the job is in a turn that has yet to have its first checkpoint.
func unstarted(ctx context.Context, job *journal.Job) (due bool, err error) {
	err = job.Read(ctx, func(s *session.State) { due = writes(s.Settings) && s.Turn.Open && !s.History.Latest().Tried })
	return due, err
}

// onRequest has the turn's first checkpoint taken while the model thinks. By now any setup command has run.
func (k *Checkpoints) onRequest(ctx context.Context, draft agent.Draft, next kernel.Next[agent.Draft, session.Header]) (session.Header, error) {
	if due, _ := unstarted(ctx, draft.Job); due {
		select {
		case k.due <- draft.Job:
		default: // the first call that may write will take it
		}
	}
	return next(ctx, draft)
}

func (k *Checkpoints) takeDue(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	var underWay sync.Map
	for {
		select {
		case <-ctx.Done():
			return
		case job := <-k.due:
			if _, busy := underWay.LoadOrStore(job.ID, true); !busy {
				wg.Go(func() { _ = k.start(ctx, job); underWay.Delete(job.ID) }) // whoever needs it tries again
			}
		}
	}
}

func (k *Checkpoints) onExecute(ctx context.Context, call *tools.Call, next kernel.Next[*tools.Call, session.Outcome]) (session.Outcome, error) {
	if effect := call.Action.Effect; effect != tools.Reads && effect != tools.Internal && effect != tools.Observes {
		top, err := call.Job.Top(ctx)
		if err == nil {
			err = k.start(ctx, top)
		}
		if err != nil {
			return session.Outcome{}, err
		}
	}
	return next(ctx, call)
}

// start returns once the turn's first checkpoint has been taken, or has failed.
func (k *Checkpoints) start(ctx context.Context, job *journal.Job) error {
	if due, err := unstarted(ctx, job); !due {
		return err
	}
	return k.record(ctx, job, false)
}

func (k *Checkpoints) end(ctx context.Context, job *journal.Job) error {
	if _, err := os.Stat(job.Settings.Workspace); !writes(job.Settings) || job.Settings.Pooled && err != nil { // it was cancelled in the queue
		return nil //nolint:nilerr // there is nothing to record
	}
	if err := k.start(ctx, job); err != nil {
		return err
	}
	return k.record(ctx, job, true)
}

// record takes a checkpoint, if it is still wanted. A failure to take it is a notice, and no error.
func (k *Checkpoints) record(ctx context.Context, job *journal.Job, end bool) error {
	files, failure := k.Open(ctx, job.ID, job.Settings)
	if failure == nil {
		defer files.Close() // after the event is logged, so that whoever waits for the store finds it
	}
	var turn session.TurnFiles
	if err := job.Read(ctx, func(s *session.State) { turn = s.History.Latest() }); err != nil || turn.Tried && (!end || turn.From == "") {
		return err // what failed at the turn's start would only be waited for again
	}
	var taken snapshot.Taken
	if failure == nil {
		taken, failure = k.take(ctx, files, job, turn.From)
	}
	if ctx.Err() != nil || errors.As(failure, new(*journal.StoreError)) {
		return cmp.Or(ctx.Err(), failure)
	}
	checkpoint := &session.Checkpoint{Turn: turn.Turn, End: end, Tree: string(taken.Tree)}
	err := job.Update(ctx, func(s *session.State) ([]session.Data, error) {
		switch {
		case failure != nil:
			checkpoint.Tree = ""
			text := fmt.Sprintf("Turn %d has no checkpoint, so `belay diff` and `belay rewind` may not cover it: %v", turn.Turn, failure)
			if errors.Is(failure, snapshot.ErrLimit) {
				text += ". Choose a smaller directory, ignore more in .gitignore, or raise the limits of the `checkpoints` row."
			}
			return []session.Data{checkpoint, &session.Notice{Text: text}}, nil
		case len(taken.Omitted) > 0 && !slices.Contains(s.Warned, "checkpoint/omitted"):
			text := fmt.Sprintf("Checkpoints leave out what is over %d MiB or cannot be read: %s", k.config.MaxFileMiB, some(taken.Omitted))
			return []session.Data{&session.Notice{Text: text, Once: "checkpoint/omitted"}, checkpoint}, nil
		}
		return []session.Data{checkpoint}, nil
	})
	if errors.Is(err, session.ErrStale) { // another attempt has done it
		return nil
	}
	return err
}

func (k *Checkpoints) onRemoving(ctx context.Context, job session.Summary) error {
	files, err := k.Open(ctx, job.ID, job.Settings)
	if err != nil {
		return err
	}
	defer files.Close()
	return files.Release(job.ID)
}

func (k *Checkpoints) onForking(ctx context.Context, fork journal.Fork) error {
	files, err := k.Open(ctx, fork.ID, fork.Settings)
	if err != nil {
		return err
	}
	defer files.Close()
	return files.Share(fork.From.ID, fork.ID)
}
