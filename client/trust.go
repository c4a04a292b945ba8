package client

import "context"

// Standing is whether something that a workspace would run on the host may run.
type Standing string

// The standings.
const (
	Untrusted Standing = "untrusted"
	Trusted   Standing = "trusted"
	Changed   Standing = "changed" // since it was trusted
)

// Trust is all that a workspace would run on the host.
type Trust struct {
	Workspace string         `json:"workspace"` // with symlinks resolved
	Digest    string         `json:"digest"`    // of the content of every subject
	Subjects  []TrustSubject `json:"subjects"`
}

// TrustSubject is one plugin's part of a [Trust].
type TrustSubject struct {
	Name     string   `json:"name"` // the id of the plugin's row
	Standing Standing `json:"standing"`
	Runs     []string `json:"runs"`              // what would run, and when
	Files    []string `json:"files"`             // those whose content is trusted with it
	Changes  []string `json:"changes,omitempty"` // since it was trusted
}

// TrustRequest asks what a workspace would run. With a digest it also trusts that.
type TrustRequest struct {
	Workspace string `json:"workspace"` // absolute
	// Digest is that of the [Trust] which was shown. If the content has changed since, the request is a [Conflict].
	Digest string `json:"digest,omitempty"`
	Revoke bool   `json:"revoke,omitempty"`
}

// Trust shows, grants or revokes a workspace's trust.
func (c *Client) Trust(ctx context.Context, request TrustRequest) (Trust, error) {
	return Call[Trust](ctx, c, "/trust", &request)
}
