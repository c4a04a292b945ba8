// Package credentials is the seam at which secrets are kept, apart from the log.
package credentials

import "github.com/belay-harness/belay/kernel"

// Key finds the credentials.
var Key = kernel.NewKey[Credentials]("credentials")

// Credentials keeps what unfinished jobs need in order to resume with nobody there.
type Credentials interface {
	// Keep stores a job's secrets over those that it has, durably, and then calls
	// commit, which makes the job unfinished. They are forgotten once it finishes.
	Keep(job string, secrets Secrets, commit func() error) error
	// Hold stores secrets under a name with a slash in it, which no job can have, until they are replaced by none.
	Hold(name string, secrets Secrets) error
	// Secrets returns what is kept for a job, or held under a name.
	Secrets(job string) Secrets
	// Login stores the key for an endpoint until it is replaced. An empty key removes it.
	Login(endpoint, key string) error
	// LoginKey returns the key that Login stored for an endpoint, or "".
	LoginKey(endpoint string) string
	// Keys lists every provider key that is held, so that they can be redacted.
	Keys() []string
}

// Secrets are one job's.
type Secrets struct {
	Key string `json:"key,omitempty"` // for the job's endpoint
	// Others are the keys that its sender had for other providers. They are kept only to be redacted.
	Others []string          `json:"others,omitempty"`
	Env    map[string]string `json:"env,omitempty"` // the variables that its settings name
}
