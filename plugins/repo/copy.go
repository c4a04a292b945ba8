package repo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/belay-harness/belay/internal/git"
	"github.com/belay-harness/belay/plugins/api"
	"github.com/belay-harness/belay/plugins/checkpoint/snapshot"
	"github.com/belay-harness/belay/plugins/files"
	"github.com/belay-harness/belay/plugins/files/local"
	"github.com/belay-harness/belay/session"
)

// Of a .git, only objects and refs are taken: nothing that names a program or another place.
var (
	historyDir  = regexp.MustCompile(`^(objects(/([0-9a-f]{2}|pack))?|refs(/(heads|tags|remotes)(/.+)?)?)$`)
	historyFile = regexp.MustCompile(`^(HEAD|packed-refs|shallow|refs/.+|objects/[0-9a-f]{2}/[0-9a-f]+|objects/pack/[^/]+\.(pack|idx))$`)
)

// copyHistory makes a new repository in a directory, with the commits and branches of a job's clone.
func copyHistory(ctx context.Context, s session.Settings, to string) error {
	if err := git.Plain(to).Run(ctx, git.Init(s.Base)); err != nil {
		return err
	}
	from, err := local.Disk{}.OpenDir(filepath.Join(s.Workspace, ".git"))
	if err == nil {
		defer from.Close()
		err = copyDir(ctx, from, "", filepath.Join(to, ".git"))
	}
	if err == nil { // were it no repository, git would look for one in the directories above
		_, err = git.Plain(to).Output(ctx, "--git-dir=.git", "rev-parse")
	}
	if err != nil {
		return fmt.Errorf("the .git of the job's clone cannot be read (`belay diff` still has its changes): %w", err)
	}
	return nil
}

func copyDir(ctx context.Context, from files.Dir, at, to string) error {
	entries, err := from.List()
	if err := errors.Join(err, context.Cause(ctx), os.MkdirAll(filepath.Join(to, at), 0o777)); err != nil {
		return err
	}
	// Objects go last, so that those of a commit which is made meanwhile are there for its ref.
	if i := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return e.Name() == "objects" }); i >= 0 {
		entries[i], entries[len(entries)-1] = entries[len(entries)-1], entries[i]
	}
	for _, e := range entries {
		switch name := path.Join(at, e.Name()); {
		case e.IsDir() && historyDir.MatchString(name):
			var sub files.Dir
			if sub, err = from.Sub(e.Name()); err == nil {
				err = errors.Join(copyDir(ctx, sub, name, to), sub.Close())
			}
		case e.Type().IsRegular() && historyFile.MatchString(name):
			err = copyFile(from, e.Name(), filepath.Join(to, name))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func copyFile(from files.Dir, name, to string) error {
	source, _, err := from.Open(name)
	if err != nil {
		return fmt.Errorf("open %s: %w", name, err)
	}
	defer source.Close()
	copied, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, source)
	return errors.Join(err, copied.Close())
}

// copyFiles writes the files of a job's checkpoint to a directory or, given none, its files as they are,
// with no .git among them at any depth.
func (p plugin) copyFiles(ctx context.Context, job session.Summary, tree snapshot.ID, to string) error {
	stored, err := p.checkpoints.Open(ctx, job.ID, job.Settings)
	if err != nil {
		return err
	}
	defer stored.Close()
	if tree == "" {
		now, err := stored.Take(ctx, job.ID, snapshot.Source{Root: job.Settings.Workspace})
		if err != nil {
			return err
		} else if len(now.Omitted) > 0 { // it would look as if the job had deleted it
			return fmt.Errorf("%q in %s is too large, or cannot be read: have the job remove it or ignore it", now.Omitted[0], job.Settings.Workspace)
		}
		tree = now.Tree
	}
	if err := stored.Copy(to, tree); err != nil {
		return err
	}
	all, err := stored.Differences("", tree)
	for _, c := range all {
		if c.New.Kind != snapshot.Omitted {
			continue
		}
		if err := copyOmitted(job.Settings.Workspace, c.Path, to); err != nil { // without it, it would look deleted
			return api.Conflictf("the checkpoint leaves out %q, and it cannot be copied from the clone of job %s: %v", c.Path, job.ID, err)
		}
	}
	return err
}

// copyOmitted copies a file as it now is, with its mode and time. It follows no symlink in the clone.
func copyOmitted(clone, name, to string) error {
	source, info, err := files.Open(local.Disk{}, filepath.Join(clone, name))
	if err != nil {
		return err
	}
	defer source.Close()
	root, err := os.OpenRoot(to)
	if err != nil {
		return err
	}
	defer root.Close()
	copied, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, source)
	return errors.Join(err, copied.Chmod(info.Mode().Perm()), copied.Close(), root.Chtimes(name, time.Time{}, info.ModTime()))
}
