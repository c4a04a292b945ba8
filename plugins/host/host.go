// Package host is the one service that the worker itself provides: the process
// that the plugins run in.
package host

import (
	"github.com/rs/zerolog"

	"github.com/belay-harness/belay/internal/home"
	"github.com/belay-harness/belay/kernel"
)

// Key finds the host.
var Key = kernel.NewKey[*Host]("host")

// Host describes the daemon.
type Host struct {
	Home   home.Home
	HomeID string
	Log    zerolog.Logger
}
