package rounds_test

import (
	"testing"

	"github.com/belay-harness/belay/plugins/agent/agenttest"
	"github.com/belay-harness/belay/plugins/agent/rounds"
)

func TestSuite(t *testing.T) { agenttest.Run(t, rounds.Plugin) }
