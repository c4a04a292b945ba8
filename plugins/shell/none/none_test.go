package none_test

import (
	"testing"

	"github.com/belay-harness/belay/plugins/shell/none"
	"github.com/belay-harness/belay/plugins/shell/shelltest"
	"github.com/belay-harness/belay/session"
)

var subject = shelltest.Subject{Name: session.SandboxNone, Plugin: none.Plugin}

func TestSuite(t *testing.T) { shelltest.Run(t, subject) }

func BenchmarkEcho(b *testing.B) { shelltest.Benchmark(b, subject) }
