package repo

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/belay-harness/belay/client"
	"github.com/belay-harness/belay/internal/git"
	"github.com/belay-harness/belay/internal/home"
	"github.com/belay-harness/belay/plugins/api"
	"github.com/belay-harness/belay/plugins/journal"
	"github.com/belay-harness/belay/session"
)

// resultRef is where the copy of a clone keeps the commit that is to be fetched.
const resultRef = "refs/belay/result"

// applier is one request to apply a job's work.
type applier struct {
	client.Applied
	job        session.Summary
	user, copy git.Git  // in the user's repository, and in a copy of the clone
	earlier    []string // the commits that the branch has been set to before
}

func (p plugin) apply(r *http.Request, in client.Apply) (client.Applied, error) {
	ctx, cancel := p.limit(r.Context())
	defer cancel()
	job, err := p.jobs.Job(ctx, in.Job)
	switch {
	case err != nil:
		return client.Applied{}, err
	case job.Settings.Repo == "":
		return client.Applied{}, journal.Invalidf("job %s has no clone, and its work is already in %s: `belay diff %[1]s | git apply` copies it to another checkout", job.ID, job.Settings.Workspace)
	case job.Status == session.StatusRunning:
		return client.Applied{}, api.Conflictf("job %s is still running: `belay wait %[1]s` waits for it", job.ID)
	}
	env := environ(in.Environ, job.Settings)
	a := applier{Applied: client.Applied{Branch: "belay/" + job.ID}, job: job, user: git.User(in.Dir, env)}
	if _, err := a.user.Output(ctx, "rev-parse", "--git-dir"); err != nil || !filepath.IsAbs(in.Dir) {
		return a.Applied, journal.Invalidf("%s is not in a git repository: run this in a clone of %s (%v)", in.Dir, job.Settings.Repo, err)
	}
	dir, err := p.checkpoints.Scratch()
	if err != nil {
		return a.Applied, err
	}
	defer home.Discard(dir) //nolint:errcheck // what stays is swept up later
	// With the user's own config, so that files go back through the filters that checked them out.
	a.copy = git.User(dir, env).With("GIT_DIR="+filepath.Join(dir, ".git"), "GIT_WORK_TREE="+dir)
	if err := copyHistory(ctx, job.Settings, dir); err != nil {
		return a.Applied, err
	}
	if err := p.copyFiles(ctx, job, "", dir); err != nil {
		return a.Applied, err
	}
	steps := []func(context.Context) error{a.checkKinship, a.commit, a.fetch, a.remember, a.branch}
	if in.Push {
		steps = append(steps, a.push)
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return a.Applied, err
		}
	}
	return a.Applied, nil
}

// checkKinship refuses a repository that shares no history with the job's.
func (a *applier) checkKinship(ctx context.Context) error {
	base := a.job.Settings.Base
	if shallow, _ := a.user.Line(ctx, "rev-parse", "--is-shallow-repository"); shallow == "true" || base == "" {
		return nil
	}
	roots, _ := a.copy.Line(ctx, "rev-list", "--max-parents=0", base)
	for _, commit := range append(strings.Fields(roots), base) {
		if _, err := a.user.Output(ctx, "cat-file", "-e", commit); err == nil {
			return nil
		}
	}
	return journal.Invalidf("%s shares no commit with %s: run this in a clone of that", a.user.Dir, a.job.Settings.Repo)
}

// commit puts any uncommitted work on top of the job's commits. The same work makes the same commit.
func (a *applier) commit(ctx context.Context) error {
	s, date := a.job.Settings, fmt.Sprintf("@%d +0000", a.job.Updated.Unix())
	in := a.copy
	for _, role := range []string{"GIT_AUTHOR_", "GIT_COMMITTER_"} {
		in = in.With(role+"NAME="+s.Author.Name, role+"EMAIL="+s.Author.Email, role+"DATE="+date)
	}
	commit := []string{"commit-tree", "--no-gpg-sign", "-m", "Add the uncommitted work of job " + a.job.ID, "-m", a.job.Title}
	start := "--empty"
	if a.Commit, _ = in.Line(ctx, "rev-parse", "--quiet", "--verify", "HEAD^{commit}"); a.Commit != "" {
		commit, start = append(commit, "-p", a.Commit), a.Commit
	}
	// The copy holds no ignored file but those that the job has added, and the user's hooks have no business in it.
	err := in.Run(ctx,
		[]string{"config", "core.hooksPath", os.DevNull}, []string{"config", "core.fsmonitor", "false"}, []string{"config", "core.safecrlf", "false"},
		[]string{"read-tree", start}, []string{"add", "--all", "--force"})
	if err != nil {
		return err
	}
	tree, err := in.Line(ctx, "write-tree")
	if committed, _ := in.Line(ctx, "rev-parse", "--quiet", "--verify", "HEAD^{tree}"); err == nil && tree != committed {
		a.Commit, err = in.Line(ctx, append(commit, tree)...)
	}
	if err != nil {
		return err
	}
	count, _ := in.Line(ctx, "rev-list", "--count", strings.TrimPrefix(s.Base+".."+a.Commit, ".."))
	a.Commits, _ = strconv.Atoi(count)
	return in.Run(ctx, []string{"update-ref", resultRef, a.Commit})
}

// fetch brings the objects over, and checks each, since the job could have forged any.
func (a *applier) fetch(ctx context.Context) error {
	return a.user.Run(ctx, []string{
		"-c", "fetch.fsckObjects=true", "-c", "protocol.file.allow=always", "fetch", "--quiet", "--no-tags", "--no-write-fetch-head",
		"--no-recurse-submodules", "--no-auto-gc", filepath.Join(a.copy.Dir, ".git"), resultRef,
	})
}

// remember notes the commit before any branch is set to it. A later apply may replace it, and nothing else.
func (a *applier) remember(context.Context) error {
	path := applied(a.job.Settings)
	saved, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if a.earlier = strings.Fields(string(saved)); err != nil || slices.Contains(a.earlier, a.Commit) {
		return err
	}
	return home.WriteFile(path, append(saved, a.Commit+"\n"...))
}

func (a *applier) branch(ctx context.Context) error {
	tip, _ := a.user.Line(ctx, "rev-parse", "--quiet", "--verify", "refs/heads/"+a.Branch)
	if tip == a.Commit {
		return nil
	}
	if tip != "" && !slices.Contains(a.earlier, tip) && a.user.Run(ctx, []string{"merge-base", "--is-ancestor", tip, a.Commit}) != nil {
		return api.Conflictf("the branch %s has commits that are not the job's: rename it, and apply again", a.Branch)
	}
	if err := a.user.Run(ctx, []string{"branch", "--force", "--no-track", a.Branch, a.Commit}); err != nil { // it refuses one that is checked out
		return fmt.Errorf("set the branch %s: %w", a.Branch, err)
	}
	return nil
}

func (a *applier) push(ctx context.Context) error {
	remote, ref := "origin", "refs/heads/"+a.Branch
	if _, err := a.user.Output(ctx, "remote", "get-url", remote); err != nil {
		remote = a.job.Settings.Repo
	}
	if top, _ := a.user.Line(ctx, "rev-parse", "--show-toplevel"); top == remote {
		return api.Conflictf("the branch %s is made, but this repository has no origin to push it to", a.Branch)
	}
	push := []string{"push", "--quiet", "--no-follow-tags", "--no-recurse-submodules"}
	listed, err := a.user.Line(ctx, "ls-remote", "--", remote, ref)
	if tip, _, _ := strings.Cut(listed, "\t"); slices.Contains(a.earlier, tip) {
		push = append(push, "--force-with-lease="+ref+":"+tip)
	}
	if err == nil {
		err = a.user.Run(ctx, append(push, "--", remote, ref+":"+ref))
	}
	if err != nil {
		return fmt.Errorf("the branch %s is made, but was not pushed to %s: %s", a.Branch, remote, withoutSecrets(err.Error()))
	}
	a.Pushed = remote
	return nil
}
