// Package repo gives a job its own clone of a repository, and hands out the work in it.
//
// Once a job has had its clone, git on the host never opens it again: whatever is in its
// .git could make git run a program. What is wanted from it is copied out as plain files.
package repo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/belay-harness/belay/internal/git"
	"github.com/belay-harness/belay/kernel"
	"github.com/belay-harness/belay/plugins/api"
	"github.com/belay-harness/belay/plugins/checkpoint"
	"github.com/belay-harness/belay/plugins/checkpoint/snapshot"
	"github.com/belay-harness/belay/plugins/journal"
	"github.com/belay-harness/belay/plugins/prompt"
	"github.com/belay-harness/belay/plugins/store"
	"github.com/belay-harness/belay/session"
)

// Config configures the clones.
type Config struct {
	Timeout time.Duration `yaml:"timeout"` // how long a clone, or an apply with its push, may take
}

// Validate refuses a timeout that nothing could meet.
func (c Config) Validate() error {
	if c.Timeout <= 0 {
		return errors.New("timeout must be positive")
	}
	return nil
}

// Plugin makes and removes the clones.
var Plugin = kernel.Define("repo", Config{Timeout: 30 * time.Minute}, func(c *kernel.Context, config Config) error {
	p := plugin{Config: config, checkpoints: checkpoint.Key.Use(c), jobs: store.Key.Use(c), journal: journal.Key.Use(c)}
	return errors.Join(
		journal.Clone.On(c, p.onClone), journal.Forking.On(c, p.onForking), journal.MayRemove.On(c, p.refuseUnapplied), journal.Removing.On(c, p.onRemoving),
		prompt.Sections.Add(c, "repo", describe),
		api.AddRoute(c, "work", "Pack the work in a job's clone as a git commit", api.Write, p.work),
		api.AddRoute(c, "applied", "Record that a job's work is on a branch", api.Write, p.receive),
	)
}, checkpoint.Key, store.Key, journal.Key)

type plugin struct {
	Config
	checkpoints *checkpoint.Checkpoints
	jobs        store.Store
	journal     *journal.Journal
}

func describe(s session.Settings) string {
	if s.Repo == "" || s.Mode == session.ReadOnly {
		return ""
	}
	return "The workspace is your own clone, and you may commit in it. The user takes whatever is checked out when you finish, committed or not, and does any pushing."
}

func (p plugin) limit(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, p.Timeout, fmt.Errorf("git took more than %s", p.Timeout))
}

// environ is the submitter's environment or, for a job that a schedule submits, the daemon's with the user's home.
func environ(given []string, s session.Settings) []string {
	if given != nil {
		return given
	} else if s.Pooled {
		return os.Environ()
	}
	return append(os.Environ(), "HOME="+s.UserHome, "PATH="+s.Path)
}

func (p plugin) onClone(ctx context.Context, c journal.Cloning, _ kernel.Next[journal.Cloning, session.Settings]) (session.Settings, error) {
	ctx, cancel := p.limit(ctx)
	defer cancel()
	s, env := c.Settings, environ(c.Environ, c.Settings)
	source, author := s.Repo, git.User("/", env)
	if info, err := os.Stat(source); err == nil && info.IsDir() && filepath.IsAbs(source) {
		author.Dir = source // whose own config may say who the user is
		if top, err := author.Line(ctx, "rev-parse", "--show-toplevel"); err == nil {
			source = top
		}
	}
	s.Repo = git.WithoutSecrets(source)
	err := p.checkpoints.Install(s.Workspace, func(draft string) error {
		clone := git.User(draft, env)
		// A local clone would share its files, by hard links, with the user's repository.
		if _, err := clone.Output(ctx, "clone", "--quiet", "--no-local", "--origin=origin", "--", source, "."); err != nil {
			return fmt.Errorf("clone %s, with no prompt for credentials: %s", s.Repo, git.WithoutSecrets(err.Error()))
		}
		s.Base, _ = clone.Line(ctx, "rev-parse", "--quiet", "--verify", "HEAD") // an empty repository has none
		s.Author.Name, s.Author.Email = identity(ctx, author)
		if err := os.RemoveAll(filepath.Join(draft, ".git", "logs")); err != nil { // they name the URL
			return err
		}
		return configure(ctx, clone, s)
	})
	return s, err
}

func identity(ctx context.Context, in git.Git) (name, email string) {
	ident, _ := in.Line(ctx, "var", "GIT_AUTHOR_IDENT")
	name, rest, _ := strings.Cut(ident, " <")
	email, _, _ = strings.Cut(rest, ">")
	return cmp.Or(name, "Belay"), cmp.Or(email, "belay@localhost")
}

func configure(ctx context.Context, clone git.Git, s session.Settings) error {
	return clone.Run(ctx,
		[]string{"config", "remote.origin.url", s.Repo},
		[]string{"config", "user.name", s.Author.Name}, []string{"config", "user.email", s.Author.Email})
}

// onForking gives a fork the original's objects, and the files and branches of its checkpoint.
func (p plugin) onForking(ctx context.Context, fork journal.Fork) error {
	s := fork.Settings
	if s.Repo == "" {
		return nil
	} else if s.Pooled { // its log names the copy that its worker will fetch
		return p.markApplied(ctx, fork.ID, snapshot.ID(fork.Tree))
	}
	ctx, cancel := p.limit(ctx)
	defer cancel()
	err := p.checkpoints.Install(s.Workspace, func(draft string) error {
		clone := git.Plain(draft)
		if err := copyHistory(ctx, fork.From.Settings, draft); err != nil {
			return err
		}
		err := configure(ctx, clone, s)
		if fork.Tree == "" {
			err = cmp.Or(err, clone.Run(ctx, []string{"reset", "--quiet"}))
		} else {
			err = cmp.Or(err, os.RemoveAll(filepath.Join(draft, ".git", "refs")), os.RemoveAll(filepath.Join(draft, ".git", "packed-refs")))
		}
		if err != nil {
			return err
		}
		return p.copyFiles(ctx, fork.From, snapshot.ID(fork.Tree), draft) // last, since git may not open what a job has written
	})
	if err != nil {
		return err
	}
	return p.markApplied(ctx, fork.ID, snapshot.ID(fork.Tree))
}
