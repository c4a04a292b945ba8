// Package redact keeps known secrets out of tool results, and so out of the log
// and the model's context: every provider key, and the job's secret variables.
package redact

import (
	"context"
	"errors"
	"maps"
	"strings"

	"github.com/belay-harness/belay/kernel"
	"github.com/belay-harness/belay/plugins/credentials"
	"github.com/belay-harness/belay/plugins/tools"
	"github.com/belay-harness/belay/session"
)

// Plugin redacts results. Mount it before any plugin that adds to them.
var Plugin = kernel.Define("redact", kernel.NoConfig{}, func(c *kernel.Context, _ kernel.NoConfig) error {
	r := redactor{credentials.Key.Use(c)}
	return errors.Join(tools.Asking.On(c, r.asking), tools.Guard.On(c, r.guard), tools.PostExecute.On(c, r.postExecute))
}, credentials.Key)

// Text redacts a job's text that is no tool's result, such as the output of a command that a plugin ran.
func Text(creds credentials.Credentials, job, text string) string {
	return known(creds, job).hide(text)
}

// SoFar is [Text] for output that is still being written, and so may end in the middle of a secret.
func SoFar(creds credentials.Credentials, job, text string) string {
	all := known(creds, job)
	return all.hideEnd(all.hide(text))
}

// Values redacts the secrets among a program's variables: those named as one, and URLs with a password.
// The rest, such as a project's id, belong in what it says.
func Values(variables map[string]string, text string) string {
	variables = maps.Clone(variables)
	maps.DeleteFunc(variables, func(name, value string) bool { return !secretName.MatchString(name) && !login.MatchString(value) })
	return secrets{}.with(variables).hide(text)
}

type redactor struct{ credentials credentials.Credentials }

// asking redacts a diff, which has the lines of the file around the change.
func (r redactor) asking(ctx context.Context, request tools.Request, next kernel.Next[tools.Request, session.Asked]) (session.Asked, error) {
	asked, err := next(ctx, request)
	asked.Diff = Text(r.credentials, request.Call.Job.ID, asked.Diff)
	return asked, err
}

// guard keeps a model that has read a mark from writing it over the value that it stands for.
func (r redactor) guard(_ context.Context, call *tools.Call) (string, error) {
	if !strings.Contains(call.Action.Diff, markBegins) {
		return "", nil
	}
	var added, removed string
	for line := range strings.Lines(call.Action.Diff) {
		switch line[0] {
		case '+':
			added += line
		case '-':
			removed += line
		}
	}
	for _, s := range known(r.credentials, call.Job.ID) {
		if strings.Contains(added, s.mark()) && strings.Contains(removed, s.value) {
			return s.mark() + " stands for a secret that you cannot see, and this would overwrite it: edit around that line instead", nil
		}
	}
	return "", nil
}

func (r redactor) postExecute(ctx context.Context, f tools.Finished, next kernel.Next[tools.Finished, session.Outcome]) (session.Outcome, error) {
	secrets := known(r.credentials, f.Call.Job.ID)
	f.Outcome.Text, f.Outcome.Diff = secrets.hide(f.Outcome.Text), secrets.hide(f.Outcome.Diff) // later listeners may pass it to other programs
	outcome, err := next(ctx, f)
	outcome.Text, outcome.Diff = secrets.hide(outcome.Text), secrets.hide(outcome.Diff)
	return outcome, err
}
