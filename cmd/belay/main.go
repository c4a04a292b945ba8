// Belay runs agent jobs that survive crashes. See `belay help`.
package main

import "github.com/belay-harness/belay"

func main() { belay.Main() }
