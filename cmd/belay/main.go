// Belay runs agent jobs that survive crashes. See `belay help`.
package main

import (
	"os"

	"github.com/belay-harness/belay/internal/cli"
	"github.com/belay-harness/belay/plugins/catalogue"
)

func main() { os.Exit(cli.Main(catalogue.Plugins())) }
