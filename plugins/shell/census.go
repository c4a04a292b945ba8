package shell

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/belay-harness/belay/plugins/shell/runner"
)

// deserted reports whether a sandbox certainly has no process but its runner's. It asks
// the host's /proc, since a command could answer for the runner, and is false where that cannot tell.
func (box *sandbox) deserted() bool {
	read := func(pid, name string) string {
		text, _ := os.ReadFile(filepath.Join("/proc", pid, name))
		return string(text)
	}
	script := "\x00" + filepath.Join(Mounts.inside(box.control()), runner.Script) + "\x00"
	shells, children := map[string]bool{}, map[string][]string{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid := entry.Name()
		if pid[0] < '0' || pid[0] > '9' {
			continue
		}
		stat := read(pid, "stat")
		if fields := strings.Fields(stat[strings.LastIndex(stat, ")")+1:]); len(fields) > 1 {
			children[fields[1]] = append(children[fields[1]], pid)
		}
		if strings.Contains(read(pid, "cmdline"), script) && strings.Contains(read(pid, "mountinfo"), "/"+box.ID+"/") {
			shells[pid] = true
		}
	}
	// Orphans pass to the runner, so every process of the sandbox descends from it.
	var others []string
	for pid := range shells {
		for _, child := range children[pid] {
			if !shells[child] {
				others = append(others, child)
			}
		}
	}
	return len(shells) == runner.Shells && len(others) == 1 && len(children[others[0]]) == 0 && read(others[0], "cmdline") == runner.Clock
}
