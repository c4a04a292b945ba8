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
	"github.com/belay-harness/belay/plugins/checkpoint/snapshot"
	"github.com/belay-harness/belay/session"
)

func (k *Checkpoints) diff(r *http.Request, in client.DiffRequest) (diff client.Diff, err error) {
	ctx := r.Context()
	job, err := k.journal.Job(ctx, in.Job)
	if err != nil || !writes(job.Settings) {
		return diff, err
	}
	files, err := k.Open(ctx, job.Settings)
	if err != nil {
		return diff, err
	}
	defer files.Close()
	var turns []session.TurnFiles
	var open bool
	if err := job.Read(ctx, func(s *session.State) { turns, open = slices.Clone(s.History.Turns), s.Turn.Open }); err != nil {
		return diff, err
	}
	if last := len(turns) - 1; open && !turns[last].Tried {
		turns = turns[:last] // it has written nothing yet
	} else if open && turns[last].From != "" {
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
