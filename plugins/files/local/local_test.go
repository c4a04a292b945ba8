package local_test

import (
	"testing"

	"github.com/belay-harness/belay/internal/testkit"
	"github.com/belay-harness/belay/plugins/files/filestest"
	"github.com/belay-harness/belay/plugins/files/local"
)

func TestSuite(t *testing.T) { filestest.Run(t, testkit.Row(t, local.Plugin, "")) }
