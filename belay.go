// Package belay builds the belay command, with any plugins of your own:
//
//	func main() { belay.Main(myPlugin) }
//
// To drive jobs from a program, see package client.
package belay

//go:generate go run ./internal/reference

import (
	"os"

	"github.com/belay-harness/belay/internal/cli"
	"github.com/belay-harness/belay/kernel"
	"github.com/belay-harness/belay/plugins/catalogue"
)

// Main runs the command and exits. Profiles and presets can name the extra
// plugins as they do the shipped ones, and one with a shipped plugin's name takes its place.
func Main(extra ...kernel.Plugin) {
	os.Exit(cli.Main(append(extra, catalogue.Plugins()...)))
}
