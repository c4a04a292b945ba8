package checkpoint

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/belay-harness/belay/client"
	"github.com/belay-harness/belay/internal/git"
	"github.com/belay-harness/belay/internal/home"
	"github.com/belay-harness/belay/plugins/api"
	"github.com/belay-harness/belay/plugins/checkpoint/snapshot"
	"github.com/belay-harness/belay/plugins/journal"
	"github.com/belay-harness/belay/plugins/store"
	"github.com/belay-harness/belay/session"
)

func (k *Checkpoints) diff(r *http.Request, in client.DiffRequest) (diff client.Diff, err error) {
	ctx := r.Context()
	job, err := k.journal.Job(ctx, in.Job)
	if err != nil || !writes(job.Settings) {
		return diff, err
	}
	if err := k.checkHere(job); err != nil {
		return diff, err
	}
	files, err := k.Open(ctx, job.ID, job.Settings)
	if err != nil {
		return diff, err
	}
	defer files.Close()
	var turns []session.TurnFiles
	var open bool
	var number int
	var saved string
	if err := job.Read(ctx, func(s *session.State) {
		turns, open, number, saved = slices.Clone(s.History.Turns), s.Turn.Open, s.Turn.Number, s.Saves.Tree
	}); err != nil {
		return diff, err
	}
	turns = slices.DeleteFunc(turns, func(turn session.TurnFiles) bool { return !turn.Tried }) // they have written nothing
	if last := len(turns) - 1; open && last >= 0 && turns[last].From != "" && turns[last].Turn == number {
		if job.Settings.Pooled { // its worker may be elsewhere
			if job.Settings.Workspace, err = k.Scratch(); err != nil {
				return diff, err
			}
			defer home.Discard(job.Settings.Workspace) //nolint:errcheck // what stays is swept up later
			if err := files.Copy(job.Settings.Workspace, snapshot.ID(saved)); err != nil {
				return diff, err
			}
		}
		now, err := k.take(ctx, files, job, turns[last].From)
		if err != nil {
			return diff, err
		}
		turns[last].To = string(now.Tree)
	}
	// Turn by turn, so that what a person did to other files between turns is not the job's.
	changes := map[string]snapshot.Change{}
	for _, turn := range turns {
		if turn.From == "" || turn.To == "" {
			diff.Missing = append(diff.Missing, turn.Turn)
			continue
		}
		made, err := files.Changes(snapshot.ID(turn.From), snapshot.ID(turn.To))
		if err != nil {
			return diff, err
		}
		for _, change := range made {
			if earlier, found := changes[change.Path]; found {
				change.Old = earlier.Old
			}
			if !snapshot.InGit(change.Path) {
				changes[change.Path] = change
			}
		}
	}
	if len(changes) > 0 {
		diff.Patch, err = k.patch(ctx, files, changes, in.Stat)
	}
	return diff, err
}

// checkHere refuses a job whose files only another machine has.
func (k *Checkpoints) checkHere(job *journal.Job) error {
	if _, shared := k.jobs.(store.Shared); shared && !job.Settings.Pooled && job.Settings.HomeID != k.homeID {
		return api.Conflictf("the directory of job %s is on its worker: run this there", job.ID)
	}
	return nil
}

// patch has git compare two commits of the changed files, in a repository that is made for the purpose.
func (k *Checkpoints) patch(ctx context.Context, files *snapshot.Store, changes map[string]snapshot.Change, stat bool) ([]byte, error) {
	dir, err := k.Scratch()
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	scratch := git.Plain(dir).With("GIT_DIR=" + dir)
	if _, err := scratch.Output(ctx, "init", "--quiet", "--bare", "--template="); err != nil {
		return nil, err
	}
	stream, feed := io.Pipe()
	written := make(chan error)
	go func() { err := commits(feed, files, changes); _ = feed.Close(); written <- err }()
	importer := scratch
	importer.Stdin = stream
	_, err = importer.Output(ctx, "-c", "core.ignoreCase=false", "-c", "core.fsync=none", "fast-import", "--quiet")
	_ = stream.Close()
	if err := cmp.Or(err, <-written); err != nil {
		return nil, err
	}
	format := "--binary"
	if stat {
		format = "--stat"
	}
	return scratch.Output(ctx, "diff", format, "old", "new", "--")
}

var quote = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// commits writes the branches old and new, for git-fast-import(1).
func commits(to io.Writer, files *snapshot.Store, changes map[string]snapshot.Change) error {
	w := bufio.NewWriter(to)
	for _, branch := range []string{"old", "new"} {
		fmt.Fprintf(w, "commit refs/heads/%s\ncommitter Belay <> 0 +0000\ndata 0\n", branch)
		for path, change := range changes {
			e, mode := change.Old, "100644"
			if branch == "new" {
				e = change.New
			}
			switch {
			case e.Kind == snapshot.Link:
				mode = "120000"
			case e.Kind != snapshot.File:
				continue
			case e.Mode&0o100 != 0:
				mode = "100755"
			}
			data, err := files.Read(e.ID)
			if err != nil {
				return err
			}
			fmt.Fprintf(w, "M %s inline \"%s\"\ndata %d\n%s\n", mode, quote.Replace(path), len(data), data)
		}
	}
	return w.Flush()
}

// Scratch makes a directory that no job can see, for the caller to remove. It removes any that a crash left a day ago.
func (k *Checkpoints) Scratch() (string, error) {
	parent := k.home.Path("scratch")
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", err
	}
	left, _ := os.ReadDir(parent)
	for _, entry := range left {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > 24*time.Hour {
			_ = home.Discard(k.home.Path("scratch", entry.Name()))
		}
	}
	return os.MkdirTemp(parent, "")
}
