package osbox

import (
	"fmt"
	"strings"

	"github.com/belay-harness/belay/plugins/shell"
	"github.com/belay-harness/belay/plugins/shell/layout"
)

var seatbelt = system{
	name: "Seatbelt", program: "/usr/bin/sandbox-exec", walls: shell.Rules,
	install: "it is part of macOS, at /usr/bin/sandbox-exec",
	mend:    "run Belay outside any other sandbox, or use --sandbox docker",
	dirs: []string{
		"/usr", "/bin", "/sbin", "/opt", "/System", "/Library", "/Applications", "/nix/store",
		"/private/etc", "/private/var/db", "/private/var/select",
	},
	probe: []string{"-p", seatbeltBase + `(allow file-read* (subpath "/"))`, "/bin/sh", "-c", ":"},
	args:  seatbeltArgs,
}

const seatbeltBase = `(version 1)
(deny default)
(allow process-exec process-fork sysctl-read ipc-posix-sem ipc-posix-shm pseudo-tty file-read-metadata)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow file-read* (literal "/") (literal "/dev") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write* file-ioctl (literal "/dev/null") (literal "/dev/zero") (literal "/dev/ptmx") (subpath "/dev/fd"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.system.logger")
  (global-name "com.apple.bsd.dirhelper"))
`

const seatbeltNetwork = `(allow system-socket)
(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.networkd")
  (global-name "com.apple.SystemConfiguration.configd") (global-name "com.apple.SystemConfiguration.DNSConfiguration"))
`

// seatbeltArgs makes a profile in which, as with mounts, the later of two rules
// wins. Paths go in as parameters, so that none can be read as a rule.
func seatbeltArgs(spec shell.Spec) (args []string) {
	var profile strings.Builder
	profile.WriteString(seatbeltBase)
	if spec.Network {
		profile.WriteString(seatbeltNetwork)
	}
	for i, m := range spec.Mounts {
		path, rule := m.Source, ""
		switch m.Access {
		case layout.Writable: // like a mount point, it cannot itself be moved
			rule = "(allow file-read* file-write* (subpath P))\n(deny file-write-unlink (literal P))\n"
		case layout.ReadOnly:
			rule = "(allow file-read* (subpath P))\n(deny file-write* (subpath P))\n"
		case layout.Hidden:
			path, rule = m.Target, "(deny file-read-data file-write* (subpath P))\n"
		}
		args = append(args, "-D", fmt.Sprintf("PATH%d=%s", i, path))
		profile.WriteString(strings.ReplaceAll(rule, " P)", fmt.Sprintf(` (param "PATH%d"))`, i)))
	}
	return append(args, "-p", profile.String())
}
