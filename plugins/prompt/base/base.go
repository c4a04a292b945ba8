// Package base is the system prompt that every job starts from, and tells the model the date.
package base

import (
	"context"
	_ "embed"
	"errors"
	"time"

	"github.com/belay-harness/belay/kernel"
	"github.com/belay-harness/belay/plugins/agent"
	"github.com/belay-harness/belay/plugins/prompt"
	"github.com/belay-harness/belay/session"
)

//go:embed prompt.md
var standard string

// Config configures the prompt.
type Config struct {
	Text string `yaml:"text"` // takes the place of the standard prompt
}

// Plugin contributes the prompt.
var Plugin = kernel.Define("prompt", Config{Text: standard}, func(c *kernel.Context, config Config) error {
	return errors.Join(
		prompt.Sections.Add(c, "base", func(session.Settings) string { return config.Text }),
		prompt.Sections.Add(c, "workspace", workspace),
		prompt.Fact(c, "date", func(context.Context, agent.Entry) (string, error) {
			return time.Now().Format("<context>Today is Monday, 2006-01-02.</context>"), nil
		}),
	)
})

func workspace(s session.Settings) string {
	text := "Your workspace is " + s.Workspace + ". Relative paths, and every command, start there."
	if s.Unattended {
		text += " Nobody can answer you or approve anything during this job."
	}
	return text
}
