package client

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"

	"github.com/belay-harness/belay/session"
)

// DiffRequest asks what a job has changed.
type DiffRequest struct {
	Job  string `json:"job"`
	Stat bool   `json:"stat,omitempty"` // a line for each file, in place of the patch
}

// Diff is what a job has changed.
type Diff struct {
	Patch   []byte `json:"patch"`             // for `git apply`; it may hold any bytes
	Missing []int  `json:"missing,omitempty"` // the turns that it leaves out, for lack of a checkpoint
}

// Diff returns what a job's turns have changed so far.
func (c *Client) Diff(ctx context.Context, r DiffRequest) (Diff, error) {
	return about[Diff](ctx, c, "/diff", &r, &r.Job)
}

// Rewind takes a finished job's files and conversation back, by default to before its last turn.
type Rewind struct {
	Job  string `json:"job"`
	To   int    `json:"to,omitempty"`   // the turn to go back to before
	Undo bool   `json:"undo,omitempty"` // go back to before the last rewind
	// Force overwrites changes made since the job's last checkpoint.
	Force bool `json:"force,omitempty"`
	session.Origin
}

// Rewind rewinds a job. If an earlier rewind was interrupted, it finishes that instead.
func (c *Client) Rewind(ctx context.Context, r Rewind) (session.Rewound, error) {
	sender := Sender{Origin: r.Origin, Env: Env{}}
	if err := c.sign(ctx, &sender, nil); err != nil {
		return session.Rewound{}, err
	}
	r.Origin = sender.Origin
	return about[session.Rewound](ctx, c, "/rewind", &r, &r.Job)
}

// Fork is a new job that begins with another's conversation.
type Fork struct {
	Job string `json:"job"`
	At  int64  `json:"at,omitempty"` // the seq of the last event to take; the default is all
	ID  string `json:"id,omitempty"` // of the new job; the default is random
}

// Fork returns the new job, which is idle until it is sent a message.
func (c *Client) Fork(ctx context.Context, f Fork) (Job, error) {
	f.ID = cmp.Or(f.ID, NewID())
	return about[Job](ctx, c, "/fork", &f, &f.Job)
}

// about posts a request, of which id is a part, once that is a whole id.
func about[Out, In any](ctx context.Context, c *Client, route string, request *In, id *string) (out Out, err error) {
	job, err := c.Job(ctx, *id)
	if err != nil {
		return out, err
	}
	*id = job.ID
	return Call[Out](ctx, c, route, request)
}

// locate makes a repository's path absolute, and leaves a URL as it is. As for git, a colon before any slash makes a URL.
func locate(repo string) (string, error) {
	if first, _, _ := strings.Cut(repo, "/"); repo == "" || strings.Contains(first, ":") {
		return repo, nil
	}
	return filepath.Abs(repo)
}
