package loop_test

import (
	"testing"

	"github.com/belay-harness/belay/plugins/agent/agenttest"
	"github.com/belay-harness/belay/plugins/agent/loop"
)

func TestSuite(t *testing.T) { agenttest.Run(t, loop.Plugin) }
