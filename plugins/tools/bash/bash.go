// Package bash is the tool that runs shell commands in the job's sandbox.
package bash

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/belay-harness/belay/kernel"
	"github.com/belay-harness/belay/plugins/shell"
	"github.com/belay-harness/belay/plugins/tools"
	"github.com/belay-harness/belay/session"
)

// Plugin adds the tool.
var Plugin = kernel.Define("tool-bash", kernel.NoConfig{}, func(c *kernel.Context, _ kernel.NoConfig) error {
	sh := shell.Key.Use(c)
	return tools.Add(c, tools.Definition[arguments]{
		Name: "bash",
		Description: "Runs a shell command, and returns its output and exit code. Each call starts a new shell in the workspace, " +
			"with no input and no terminal. A process started with & runs on between calls; redirect its output to a file to read it later.",
		Retry: tools.Recoverable,
		Plan:  plan,
		Run: body(func(ctx context.Context, call *tools.Call, cmd shell.Command) (shell.Result, error) {
			return sh.Run(ctx, cmd, func(sandbox string) error { return call.Begin(ctx, session.Intent{Sandbox: sandbox}) })
		}),
		Recover: body(func(ctx context.Context, call *tools.Call, cmd shell.Command) (shell.Result, error) {
			return sh.Recover(ctx, cmd, call.Intent.Sandbox)
		}),
		Abort: body(func(ctx context.Context, call *tools.Call, cmd shell.Command) (shell.Result, error) {
			return sh.Abort(ctx, cmd, call.Intent.Sandbox)
		}),
	})
}, shell.Key)

type arguments struct {
	Command     string  `json:"command"`
	Timeout     float64 `json:"timeout,omitempty" jsonschema:"Seconds after which it is killed. Default 600"`
	Description string  `json:"description,omitempty" jsonschema:"What it does, in a few words"`
	Network     bool    `json:"network,omitempty" jsonschema:"Request network access for this call"`
	Git         bool    `json:"git,omitempty" jsonschema:"Request write access to .git for this call"`
	Host        bool    `json:"host,omitempty" jsonschema:"Request to run outside the sandbox, as a last resort"`
	Reason      string  `json:"reason,omitempty" jsonschema:"Why the request is needed, for the user who decides"`
}

const (
	defaultTimeout = 600 * time.Second
	maxTimeout     = 30 * 24 * time.Hour
	maxCommand     = 8 << 20
)

func (a arguments) timeout() time.Duration {
	if a.Timeout == 0 {
		return defaultTimeout
	}
	return max(time.Millisecond, time.Duration(min(a.Timeout, maxTimeout.Seconds())*float64(time.Second)))
}

func plan(_ context.Context, call *tools.Call, a arguments) (tools.Action, error) {
	switch {
	case strings.TrimSpace(a.Command) == "":
		return tools.Action{}, errors.New("the command is empty")
	case len(a.Command) > maxCommand:
		return tools.Action{}, errors.New("the command is over 8 MiB: put the data in files")
	case strings.Contains(a.Command, "\x00"): // a shell would drop it, and run other text than was judged
		return tools.Action{}, errors.New(`the command holds a NUL byte: write it as an escape, as in printf '\0'`)
	case a.Timeout < 0:
		return tools.Action{}, errors.New("the timeout cannot be negative")
	}
	var requested []session.Grant
	if a.Git {
		requested = append(requested, session.GrantGit)
	}
	if a.Host {
		requested = append(requested, session.GrantHost)
	}
	if a.Network {
		requested = append(requested, session.GrantNetwork)
	}
	action := tools.Action{Effect: tools.Runs, Command: a.Command, Grants: shell.Lacking(call.Job.Settings, requested)}
	if len(action.Grants) > 0 {
		if action.Reason = strings.TrimSpace(a.Reason); action.Reason == "" {
			action.Reason = strings.TrimSpace(a.Description)
		}
	}
	return action, nil
}

func body(do func(context.Context, *tools.Call, shell.Command) (shell.Result, error)) tools.Body[arguments] {
	return func(ctx context.Context, call *tools.Call, a arguments) (session.Outcome, error) {
		cmd := shell.Command{Job: call.Job.ID, Key: string(call.Key), Text: a.Command, Timeout: a.timeout(), Grants: call.Action.Grants}
		result, err := do(ctx, call, cmd)
		if err != nil {
			return session.Outcome{}, err
		}
		return outcome(call.Job.Settings, cmd, result), nil
	}
}
