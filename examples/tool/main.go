// A Belay with one more tool, in a module of its own.
package main

import (
	"context"
	"fmt"

	"github.com/belay-harness/belay"
	"github.com/belay-harness/belay/kernel"
	"github.com/belay-harness/belay/plugins/tools"
	"github.com/belay-harness/belay/session"
)

func main() { belay.Main(oncall) }

type config struct {
	Rota map[string]string `yaml:"rota"`
}

type arguments struct {
	Team string `json:"team" jsonschema:"The team's name, such as payments"`
}

var oncall = kernel.Define("oncall", config{}, func(c *kernel.Context, config config) error {
	return tools.Add(c, tools.Definition[arguments]{
		Name:        "oncall",
		Description: "Find out how to page a team.",
		Retry:       tools.Repeatable,
		Run: func(_ context.Context, _ *tools.Call, args arguments) (session.Outcome, error) {
			pager, found := config.Rota[args.Team]
			if !found {
				return session.Outcome{}, fmt.Errorf("there is no team %q", args.Team)
			}
			return session.Outcome{Text: pager}, nil
		},
	})
})
