package api

import (
	"cmp"
	"net/http"

	"github.com/belay-harness/belay/client"
	"github.com/belay-harness/belay/plugins/agent/budget"
	"github.com/belay-harness/belay/plugins/journal"
	"github.com/belay-harness/belay/plugins/llm"
	"github.com/belay-harness/belay/session"
)

func (a *api) remodel(r *http.Request, in client.ModelChange) (client.Job, error) {
	return a.input(r, in.Sender, func(s *session.State) ([]session.Data, error) {
		scope, to := a.scopeOf(s.Settings), session.Settings{Provider: cmp.Or(in.Provider, s.Settings.Provider), Endpoint: s.Settings.Endpoint, Model: in.Model}
		switch {
		case in.Provider == "" && in.Model == "":
			return nil, journal.Invalidf("name a model, a provider, or both")
		case in.ContextWindow < 0:
			return nil, journal.Invalidf("the context window cannot be %d tokens", in.ContextWindow)
		case in.Provider != "": // else the job keeps its endpoint, whatever the sender's shell names
			if err := llm.Shell(in.Env).Choose(scope, a.credentials, &to); err != nil {
				return nil, err
			}
		}
		window := cmp.Or(in.ContextWindow, llm.Known(scope, to.Model).Window)
		data := []session.Data{&session.Remodelled{Origin: in.Origin, Provider: to.Provider, Endpoint: to.Endpoint, Model: to.Model, ContextWindow: window}}
		if s.Pause != nil && s.Pause.Cause.OfModel() {
			data = append(data, &session.Resumed{Origin: session.Origin{By: in.By, Via: in.Via}})
		}
		if budget.Unpriced(scope, to) != "" && s.Budget.CostUSD > 0 && s.Budget.Tokens == 0 {
			return nil, journal.Invalidf("the price of %s is not known, so it would spend with no limit: first run `belay resume %s --max-tokens N`", to.Model, s.ID)
		}
		return data, nil
	})
}
