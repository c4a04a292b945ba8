package client

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay-harness/belay/internal/git"
)

// Apply brings the work of a job that has its own clone into a repository on this machine, as a branch.
type Apply struct {
	Job     string
	Dir     string // in the repository; the default is the current directory
	Push    bool
	Environ []string // what git runs with; the default is this process's
}

// Applied is the branch that an [Apply] made or moved.
type Applied struct {
	Branch  string
	Commit  string
	Commits int    // since the clone was made
	Pushed  string // where to
}

// WorkRequest asks for the work in a job's clone, as a commit.
type WorkRequest struct {
	Job     string   `json:"job"`
	Whole   bool     `json:"whole,omitempty"`   // the asker lacks the commit that was cloned, so pack its history too
	Environ []string `json:"environ,omitempty"` // as in [Submission]
}

// Work is a job's commits, with one more for whatever it left uncommitted. The same work makes the same commit.
type Work struct {
	Commit  string   `json:"commit"`
	Commits int      `json:"commits"` // since the clone was made
	Pack    []byte   `json:"pack"`    // for git-index-pack(1)
	Roots   []string `json:"roots"`   // the first commits of the history that was cloned
	Earlier []string `json:"earlier"` // the commits that have been given out for this job, which a new one may replace
	Receipt Receipt  `json:"receipt"`
}

// Receipt says that a job's work is safe on a branch, so that the job may be removed.
type Receipt struct {
	Job  string `json:"job"`
	Tree string `json:"tree"`
}

// applier is one [Apply].
type applier struct {
	Applied
	Work Work
	job  Job
	user git.Git
}

// Apply makes the branch belay/JOB, and leaves the repository's working tree and index as they are.
// Outside any repository, it only pushes the branch to where the job's clone came from.
func (c *Client) Apply(ctx context.Context, in Apply) (Applied, error) {
	job, err := c.Job(ctx, in.Job)
	if err != nil {
		return Applied{}, err
	} else if job.Settings.Repo == "" {
		return Applied{}, Errorf(Invalid, "job %s has no clone, and its work is already in %s: `belay diff %[1]s | git apply` copies it to another checkout", job.ID, job.Settings.Workspace)
	}
	dir, err := filepath.Abs(in.Dir)
	if in.Environ == nil {
		in.Environ = os.Environ()
	}
	a := applier{job: job, user: git.User(dir, in.Environ)}
	shallow, lacking := a.user.Line(ctx, "rev-parse", "--is-shallow-repository")
	if _, missing := os.Stat(dir); cmp.Or(err, missing) != nil || lacking != nil && !in.Push {
		return Applied{}, Errorf(Invalid, "%s is not in a git repository: run this in a clone of %s, or with --push (%v)", dir, job.Settings.Repo, cmp.Or(err, missing, lacking))
	}
	if lacking != nil { // the branch passes through a repository that is made for it
		if a.user.Dir, err = os.MkdirTemp("", "belay-apply-"); err != nil {
			return Applied{}, err
		}
		defer os.RemoveAll(a.user.Dir)
		if err := a.user.Run(ctx, git.Init(job.Settings.Base)); err != nil {
			return Applied{}, err
		}
	}
	partial := shallow == "true" || lacking != nil
	request := WorkRequest{Job: job.ID, Whole: partial || !a.has(ctx, job.Settings.Base)}
	if !c.Remote() {
		request.Environ = in.Environ
	}
	if a.Work, err = Call[Work](ctx, c, "/work", &request); err != nil {
		return Applied{}, err
	}
	if request.Whole && !partial && len(a.Work.Roots) > 0 && !slices.ContainsFunc(a.Work.Roots, func(root string) bool { return a.has(ctx, root) }) {
		return Applied{}, Errorf(Invalid, "%s shares no commit with %s: run this in a clone of that", dir, job.Settings.Repo)
	}
	a.Applied = Applied{Branch: "belay/" + job.ID, Commit: a.Work.Commit, Commits: a.Work.Commits}
	if err = a.unpack(ctx); err == nil {
		err = a.branch(ctx)
	}
	if err != nil {
		return a.Applied, err
	}
	if in.Push {
		err = a.push(ctx)
	}
	if err == nil || lacking == nil { // the work is now somewhere that lasts
		_, unrecorded := Call[struct{}](ctx, c, "/applied", &a.Work.Receipt)
		err = cmp.Or(err, unrecorded)
	}
	return a.Applied, err
}

func (a *applier) has(ctx context.Context, commit string) bool {
	return git.IsID(commit) && a.user.Run(ctx, []string{"cat-file", "-e", commit}) == nil
}

// unpack takes the objects in, and checks each, since the job could have forged any.
func (a *applier) unpack(ctx context.Context) error {
	if !git.IsID(a.Commit) {
		return fmt.Errorf("%.80q is not a commit", a.Commit)
	}
	in := a.user
	in.Stdin = bytes.NewReader(a.Work.Pack)
	return in.Run(ctx, []string{"index-pack", "--stdin", "--strict"})
}

func (a *applier) branch(ctx context.Context) error {
	tip, _ := a.user.Line(ctx, "rev-parse", "--quiet", "--verify", "refs/heads/"+a.Branch)
	if tip == a.Commit {
		return nil
	}
	if tip != "" && !slices.Contains(a.Work.Earlier, tip) && a.user.Run(ctx, []string{"merge-base", "--is-ancestor", tip, a.Commit}) != nil {
		return Errorf(Conflict, "the branch %s has commits that are not the job's: rename it, and apply again", a.Branch)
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
		return Errorf(Conflict, "the branch %s is made, but this repository has no origin to push it to", a.Branch)
	}
	push := []string{"push", "--quiet", "--no-follow-tags", "--no-recurse-submodules"}
	listed, err := a.user.Line(ctx, "ls-remote", "--", remote, ref)
	if tip, _, _ := strings.Cut(listed, "\t"); slices.Contains(a.Work.Earlier, tip) {
		push = append(push, "--force-with-lease="+ref+":"+tip)
	}
	if err == nil {
		err = a.user.Run(ctx, append(push, "--", remote, ref+":"+ref))
	}
	if err != nil {
		return fmt.Errorf("the branch %s was not pushed to %s: %s", a.Branch, remote, git.WithoutSecrets(err.Error()))
	}
	a.Pushed = remote
	return nil
}
