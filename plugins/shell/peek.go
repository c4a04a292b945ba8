package shell

import (
	"path/filepath"

	"github.com/belay-harness/belay/plugins/shell/runner"
)

// Peek returns what a call has written so far, if its sandbox is on this machine. It takes
// no lock and changes nothing, so a viewer cannot hold a job up. The text is not redacted.
func (s *Shell) Peek(job, sandbox, key string) string {
	calls, err := runner.OpenCalls(Ref{Dir: filepath.Join(s.dir(job), sandbox)}.Calls())
	if err != nil {
		return ""
	}
	defer calls.Close()
	return Result{Record: calls.Read(key)}.Output()
}
