package osbox_test

import (
	"testing"

	"github.com/belay-harness/belay/plugins/shell"
	"github.com/belay-harness/belay/plugins/shell/osbox"
	"github.com/belay-harness/belay/plugins/shell/shelltest"
)

var subject = shelltest.Subject{Name: shell.OS, Plugin: osbox.Plugin}

func TestSuite(t *testing.T) { shelltest.Run(t, subject) }

func BenchmarkEcho(b *testing.B) { shelltest.Benchmark(b, subject) }
