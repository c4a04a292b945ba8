// Package e2e tests the built binary as a user would run it: with real Temporal,
// SQLite and sandboxes, and a scripted model over HTTP. It has no other code.
package e2e
