package repo

import (
	"context"
	"fmt"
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
	"github.com/belay-harness/belay/plugins/checkpoint/snapshot"
	"github.com/belay-harness/belay/plugins/files/ignore"
	"github.com/belay-harness/belay/plugins/files/local"
	"github.com/belay-harness/belay/plugins/journal"
	"github.com/belay-harness/belay/session"
)

// resultRef is where the copy of a clone keeps the commit that is to be fetched.
const resultRef = "refs/belay/result"

// applier is one request to apply a job's work.
type applier struct {
	client.Applied
	job        session.Summary
	user, copy git.Git // in the user's repository, and in a copy of the clone
	record     applied
	tree       snapshot.ID // the clone, before anything was copied from it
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
	if a.record, err = loadApplied(job.Settings); err != nil {
		return a.Applied, err
	}
	if a.tree, err = p.snapshot(ctx, job); err != nil {
		return a.Applied, err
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
	steps := []func(context.Context) error{a.checkKinship, a.commit, a.fetch, a.remember, a.branch, a.markApplied}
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
	// The user's hooks have no business in the copy.
	err := in.Run(ctx,
		[]string{"config", "core.hooksPath", os.DevNull}, []string{"config", "core.fsmonitor", "false"}, []string{"config", "core.safecrlf", "false"},
		[]string{"read-tree", start}, []string{"add", "--all"})
	if err == nil {
		err = a.addIgnored(ctx)
	}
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

// addIgnored stages the files that the job has added in spite of an ignore rule.
func (a *applier) addIgnored(ctx context.Context) error {
	ignored, err := a.copy.Output(ctx, "ls-files", "-z", "--others", "--ignored", "--exclude-standard")
	if err != nil {
		return err
	}
	clone := a.job.Settings.Workspace
	index := ignore.IndexOf(local.Disk{}, clone)
	var added strings.Builder
	for name := range strings.SplitSeq(string(ignored), "\x00") {
		if name != "" && index.Tracks(filepath.Join(clone, name), false) {
			added.WriteString(name + "\x00")
		}
	}
	in := a.copy
	in.Stdin = strings.NewReader(added.String())
	return in.Run(ctx, []string{"update-index", "--add", "-z", "--stdin"})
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
	if slices.Contains(a.record.Commits, a.Commit) {
		return nil
	}
	a.record.Commits = append(a.record.Commits, a.Commit)
	return a.record.save(a.job.Settings)
}

// markApplied notes that the clone's work is on a branch, so that `belay rm` may remove it.
func (a *applier) markApplied(context.Context) error {
	if slices.Contains(a.record.Trees, a.tree) {
		return nil
	}
	a.record.Trees = append(a.record.Trees, a.tree)
	return a.record.save(a.job.Settings)
}

func (a *applier) branch(ctx context.Context) error {
	tip, _ := a.user.Line(ctx, "rev-parse", "--quiet", "--verify", "refs/heads/"+a.Branch)
	if tip == a.Commit {
		return nil
	}
	if tip != "" && !slices.Contains(a.record.Commits, tip) && a.user.Run(ctx, []string{"merge-base", "--is-ancestor", tip, a.Commit}) != nil {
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
	if tip, _, _ := strings.Cut(listed, "\t"); slices.Contains(a.record.Commits, tip) {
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
