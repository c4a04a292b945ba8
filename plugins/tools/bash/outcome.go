package bash

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/belay-harness/belay/plugins/shell"
	"github.com/belay-harness/belay/plugins/shell/runner"
	"github.com/belay-harness/belay/session"
)

// outcome words a result for the model: the output, then a bracketed line for each thing that it should know.
func outcome(s session.Settings, cmd shell.Command, r shell.Result) session.Outcome {
	out := session.Outcome{Text: r.Output(), IsError: true}
	var notes []string
	const unknown = ", so its outcome is unknown. It was not run again. Check what took effect before you repeat it."
	switch {
	case r.Stopped == runner.TimedOut:
		notes = []string{fmt.Sprintf("The command timed out after %g s, and was killed with all that it had started.", cmd.Timeout.Seconds())}
	case r.Stopped == runner.Cancelled:
		notes = []string{"The job was cancelled, and the command was killed."}
	case r.Stopped == runner.Unstarted:
		notes = []string{"The job was cancelled before the command started."}
	case r.ExitCode == nil && r.Died:
		out.Unknown, notes = true, []string{"The sandbox died before the command ended" + unknown}
	case r.ExitCode == nil:
		out.Unknown, notes = true, []string{"The command's exit code was lost" + unknown}
	case *r.ExitCode == 0:
		out.IsError, out.ExitCode, out.Text = false, r.ExitCode, cmp.Or(out.Text, "(no output)")
	default:
		out.IsError, out.ExitCode = false, r.ExitCode
		notes = append([]string{fmt.Sprint("exit code ", *r.ExitCode)}, hints(s, cmd.Grants, out.Text)...)
	}
	for _, note := range slices.Concat(notes, r.Notes) {
		if out.Text != "" && !strings.HasSuffix(out.Text, "\n") {
			out.Text += "\n"
		}
		out.Text += "[" + note + "]"
	}
	return out
}

// What programs say, in lower case, when a sandbox has stopped them.
var (
	noNetwork = []string{
		"network is unreachable", "could not resolve", "temporary failure in name resolution", "temporary failure resolving",
		"name or service not known", "nodename nor servname", "bad address", "no such host", "dial tcp", "dial udp",
		"eai_again", "enotfound", "enetunreach", "unknownhostexception", "failed to connect", "couldn't connect",
		"can't connect", "failed to establish a new connection", "/cache/download/",
	}
	noWriting = []string{"read-only file system", "erofs", "operation not permitted", "resource busy"}
)

// hints says how to ask for what the output of a failed command suggests that it lacked.
func hints(s session.Settings, given []session.Grant, output string) (hints []string) {
	lacks := func(grant session.Grant) bool {
		return len(shell.Lacking(s, []session.Grant{grant})) > 0 && !slices.Contains(given, grant)
	}
	if !lacks(session.GrantHost) {
		return nil
	}
	output = strings.ToLower(output)
	says := func(phrases []string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(output, phrase) })
	}
	if lacks(session.GrantNetwork) && says(noNetwork) {
		hints = append(hints, "The sandbox has no network. If the command needs it, call again with network: true and a reason.")
	}
	switch {
	case !says(noWriting):
	case lacks(session.GrantGit) && strings.Contains(output, ".git/"):
		hints = append(hints, "The sandbox keeps .git read-only. If the command must change it, call again with git: true and a reason.")
	default:
		hints = append(hints, "The sandbox may have blocked this. If there is no way within it, call again with host: true and a reason.")
	}
	return hints
}
