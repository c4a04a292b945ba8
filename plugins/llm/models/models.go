// Package models says what models cost, and how much they can read.
package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/belay-harness/belay/kernel"
	"github.com/belay-harness/belay/plugins/journal"
	"github.com/belay-harness/belay/plugins/llm"
	"github.com/belay-harness/belay/session"
)

// Config lists the models.
type Config struct {
	// Models maps a name to its window in tokens, its input, cached, cache_write and output prices in US dollars for a million tokens, and text_only.
	Models map[string]llm.Model `yaml:"models"`
}

// Validate refuses half a price, which would silently count as none.
func (c Config) Validate() error {
	for name, m := range c.Models {
		negative := slices.ContainsFunc([]*float64{m.Input, m.Cached, m.CacheWrite, m.Output}, func(price *float64) bool { return price != nil && *price < 0 })
		if negative || m.Window < 0 || !m.Priced() && cmp.Or(m.Input, m.Cached, m.CacheWrite, m.Output) != nil {
			return fmt.Errorf("model %s: give both an input and an output price or neither, and nothing negative", name)
		}
	}
	return nil
}

// Plugin offers the models, and gives a new job its model's window.
var Plugin = kernel.Define("models", Config{}, func(c *kernel.Context, config Config) error {
	err := journal.Admit.On(c, func(ctx context.Context, sub journal.Submission, next kernel.Next[journal.Submission, session.Settings]) (session.Settings, error) {
		sub.Settings.ContextWindow = cmp.Or(sub.Settings.ContextWindow, llm.Known(sub.Scope, sub.Settings.Model).Window)
		return next(ctx, sub)
	})
	for _, name := range slices.Sorted(maps.Keys(config.Models)) {
		err = errors.Join(err, llm.Models.Add(c, name, config.Models[name]))
	}
	return err
})
