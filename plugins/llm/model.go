package llm

import (
	"cmp"
	"regexp"

	"github.com/belay-harness/belay/kernel"
	"github.com/belay-harness/belay/session"
)

// Models holds what is known of models, by name.
var Models = kernel.NewRegistry[Model]("model")

// Model is a model's window, and its prices in US dollars for a million tokens.
type Model struct {
	Window     int      `yaml:"window"`      // the tokens that a request can hold
	Input      *float64 `yaml:"input"`       // the price of a prompt's tokens
	Cached     *float64 `yaml:"cached"`      // the price of those that were cached; by default the same
	CacheWrite *float64 `yaml:"cache_write"` // the price of those that were written to the cache; by default the same
	Output     *float64 `yaml:"output"`      // the price of a reply's tokens
	TextOnly   bool     `yaml:"text_only"`   // it takes no images, so none is tried
}

// Priced reports whether the model's cost can be worked out.
func (m Model) Priced() bool { return m.Input != nil && m.Output != nil }

var snapshotDate = regexp.MustCompile(`-\d{4}-?\d\d-?\d\d$`)

// Known returns what is known of a model, or of the one that it is a dated snapshot of.
func Known(scope *kernel.Scope, name string) Model {
	model, found := Models.Find(scope, name)
	if !found {
		model, _ = Models.Find(scope, snapshotDate.ReplaceAllString(name, ""))
	}
	return model
}

// Billed returns what a failed request cost, if the service counted it.
func (f *Failure) Billed(scope *kernel.Scope, req Request) (session.Usage, bool) {
	reply := Reply{Usage: f.Usage}
	if f.Usage.Total() == 0 && f.Usage.Cost() == 0 {
		return f.Usage, false
	}
	Price(scope, req, &reply)
	return reply.Usage, true
}

// Price fills in a reply's cost, unless the provider has, or the model has no
// known price. If the provider counted no tokens, it guesses them.
func Price(scope *kernel.Scope, req Request, reply *Reply) {
	model, usage := Known(scope, req.Model), reply.Usage
	if usage.CostUSD != nil || !model.Priced() {
		return
	}
	if usage.Total() == 0 {
		usage.PromptTokens = req.Size() / session.BytesPerToken
		for _, m := range req.Messages {
			usage.PromptTokens += m.Size() / session.BytesPerToken
		}
		usage.CompletionTokens = (&session.Message{Content: reply.Content}).Size() / session.BytesPerToken
	}
	cached, written := *cmp.Or(model.Cached, model.Input), *cmp.Or(model.CacheWrite, model.Input)
	reply.Usage.CostUSD = new((float64(usage.PromptTokens-usage.CachedTokens-usage.CacheWrites)**model.Input +
		float64(usage.CachedTokens)*cached + float64(usage.CacheWrites)*written + float64(usage.CompletionTokens)**model.Output) / 1e6)
}
