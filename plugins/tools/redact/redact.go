// Package redact keeps known secrets out of tool results, and so out of the log
// and the model's context: every provider key, and the job's secret variables.
package redact

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/belay-harness/belay/kernel"
	"github.com/belay-harness/belay/plugins/credentials"
	"github.com/belay-harness/belay/plugins/tools"
	"github.com/belay-harness/belay/session"
)

// Plugin redacts results. Mount it before any plugin that adds to them.
var Plugin = kernel.Define("redact", kernel.NoConfig{}, func(c *kernel.Context, _ kernel.NoConfig) error {
	creds := credentials.Key.Use(c)
	err := tools.PreExecute.On(c, func(ctx context.Context, call *tools.Call, next kernel.Next[*tools.Call, tools.Ruling]) (tools.Ruling, error) {
		if call.Action.Diff != "" { // an approval would log it, with lines of the file around the change
			call.Action.Diff = Text(creds, call.Job.ID, call.Action.Diff)
		}
		return next(ctx, call)
	})
	return errors.Join(err, tools.PostExecute.On(c, func(ctx context.Context, f tools.Finished, next kernel.Next[tools.Finished, session.Outcome]) (session.Outcome, error) {
		secrets := known(creds, f.Call.Job.ID)
		f.Outcome.Text, f.Outcome.Diff = secrets.hide(f.Outcome.Text), secrets.hide(f.Outcome.Diff) // later listeners may pass it to other programs
		outcome, err := next(ctx, f)
		outcome.Text, outcome.Diff = secrets.hide(outcome.Text), secrets.hide(outcome.Diff)
		return outcome, err
	}))
}, credentials.Key)

// Text redacts a job's text that is no tool's result, such as the output of a command that a plugin ran.
func Text(creds credentials.Credentials, job, text string) string {
	return known(creds, job).hide(text)
}

// shortest is the length below which a value is too likely to occur by chance.
const shortest = 6

var (
	secretName = regexp.MustCompile(`(?i)key|token|secret|passw|pass$|pwd|credential|auth|cookie|private|dsn`)
	// placeholder matches the words that people give a local server for a key, such as ollama or not-needed.
	placeholder = regexp.MustCompile(`^([a-z]{1,11}|[a-z]{1,8}[-_][a-z]{1,8})$`)
	// plainValue matches what settings look like and secrets do not: a few words, a version, a path, a URL with no login or query.
	plainValue = regexp.MustCompile(`^([a-z]{1,12}|[A-Z]{1,12}|v?[0-9.]{1,12}|[a-z]{2}_[A-Z]{2}\.[\w-]+|(/[\w.-]+)+/?|https?://[\w.:-]+(/[\w.-]{0,16})*)$`)
)

type secret struct{ name, value string }

type secrets []secret

func known(creds credentials.Credentials, job string) (all secrets) {
	for _, key := range creds.Keys() {
		if !placeholder.MatchString(key) || strings.HasPrefix(key, "sk-") {
			all = append(all, secret{"provider key", key})
		}
	}
	for name, value := range creds.Secrets(job).Env {
		if !secretName.MatchString(name) && plainValue.MatchString(value) {
			continue
		}
		all = append(all, secret{name, strings.TrimSpace(value)})
		for line := range strings.Lines(value) { // a file's lines are shown numbered, or one at a time
			if line = strings.TrimSpace(line); len(line) >= 16 {
				all = append(all, secret{name, line})
			}
		}
	}
	all = slices.DeleteFunc(all, func(s secret) bool { return len(s.value) < shortest })
	slices.SortFunc(all, func(a, b secret) int { return len(b.value) - len(a.value) }) // one may hold another
	return all
}

func (all secrets) hide(text string) string {
	for _, s := range all {
		text = strings.ReplaceAll(text, s.value, "[redacted: "+s.name+"]")
	}
	return text
}
