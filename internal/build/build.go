// Package build identifies the running binary.
package build

import (
	"os"
	"time"

	"golang.org/x/mod/semver"
)

// Version is this release's. It can be set with -ldflags=-X.
var Version = "v0.1.0"

// Stamp orders binaries: by version and, within one, by when they were made.
type Stamp struct {
	Version string    `json:"version"`
	Built   time.Time `json:"built"`
}

// Of stamps an executable of this version.
func Of(executable string) (Stamp, error) {
	info, err := os.Stat(executable)
	if err != nil {
		return Stamp{}, err
	}
	return Stamp{Version: Version, Built: info.ModTime()}, nil
}

// Newer reports whether s should take over from other.
func (s Stamp) Newer(other Stamp) bool {
	if order := semver.Compare(s.Version, other.Version); order != 0 {
		return order > 0
	}
	return s.Built.After(other.Built)
}
