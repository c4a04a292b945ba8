package tools

import (
	"github.com/belay-harness/belay/kernel"
	"github.com/belay-harness/belay/plugins/journal"
	"github.com/belay-harness/belay/session"
)

// Schedule groups calls that are safe beside one another. Any other call is a group of its own.
func Schedule(job *journal.Job, calls []session.ToolCall) (groups [][]session.CallKey) {
	joinable := false
	for _, call := range calls {
		safe := Safe(job, call)
		if !safe || !joinable {
			groups = append(groups, nil)
		}
		groups[len(groups)-1], joinable = append(groups[len(groups)-1], call.Key), safe
	}
	return groups
}

// Safe reports whether a call may overlap with other safe calls. One that cannot run may not.
func Safe(job *journal.Job, call session.ToolCall) (safe bool) {
	tool, found := Find(job, call.Name)
	return found && kernel.Contain(func() error {
		bound, err := tool.Bind(call.Arguments)
		safe = err == nil && bound.Safe
		return err
	}) == nil && safe
}
