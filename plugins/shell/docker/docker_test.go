package docker_test

import (
	"testing"

	"github.com/belay-harness/belay/plugins/shell"
	"github.com/belay-harness/belay/plugins/shell/docker"
	"github.com/belay-harness/belay/plugins/shell/shelltest"
)

var subject = shelltest.Subject{Name: shell.Docker, Plugin: docker.Plugin}

func TestSuite(t *testing.T) { shelltest.Run(t, subject) }

func BenchmarkEcho(b *testing.B) { shelltest.Benchmark(b, subject) }
