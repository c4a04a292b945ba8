// Package budget pauses a job before a step that would take it past its limits,
// or all jobs past the day's.
package budget

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/belay-harness/belay/kernel"
	"github.com/belay-harness/belay/plugins/agent"
	"github.com/belay-harness/belay/plugins/journal"
	"github.com/belay-harness/belay/plugins/llm"
	"github.com/belay-harness/belay/plugins/store"
	"github.com/belay-harness/belay/session"
)

// Config sets the limits that no job names.
type Config struct {
	Cost      float64 `yaml:"cost"`       // in US dollars, for a job with no limit on cost or tokens; 0 means none
	Tokens    int     `yaml:"tokens"`     // for such a job, if its model has no known price; 0 means none
	DailyCost float64 `yaml:"daily_cost"` // in US dollars, for all jobs together in a day of UTC; 0 means none
}

// Validate refuses a negative limit.
func (c Config) Validate() error {
	if c.Cost < 0 || c.Tokens < 0 || c.DailyCost < 0 {
		return errors.New("a limit cannot be negative")
	}
	return nil
}

// Plugin enforces budgets.
var Plugin = kernel.Define("budget", Config{Cost: 50, Tokens: 200_000_000}, func(c *kernel.Context, config Config) error {
	b := &budget{Config: config, ledger: ledger{store: store.Key.Use(c)}}
	return errors.Join(journal.Admit.On(c, b.admit), agent.PreStep.On(c, b.preStep), agent.Spending.On(c, b.spending))
}, store.Key)

type budget struct {
	Config
	ledger ledger
}

func (b *budget) admit(ctx context.Context, sub journal.Submission, next kernel.Next[journal.Submission, session.Settings]) (session.Settings, error) {
	s := &sub.Settings
	unpriced := Unpriced(sub.Scope, *s)
	if err := Check(s.Budget, unpriced); err != nil {
		return *s, err
	}
	if b.DailyCost > 0 && unpriced != "" {
		return *s, noPrice("the daily limit", unpriced)
	}
	if s.Budget.CostUSD == 0 && s.Budget.Tokens == 0 {
		if unpriced == "" {
			s.Budget.CostUSD = b.Cost
		} else {
			s.Budget.Tokens = b.Tokens
		}
	}
	return next(ctx, sub)
}

// Unpriced names a model of the job's that has no known price, or returns "".
func Unpriced(scope *kernel.Scope, s session.Settings) string {
	for _, model := range slices.Concat([]string{s.Model}, s.FallbackModels) {
		if !llm.Known(scope, model).Priced() {
			return model
		}
	}
	return ""
}

// Check refuses limits that could not be kept to.
func Check(limits session.Budget, unpriced string) error {
	if limits.Steps < 0 || limits.Tokens < 0 || !(limits.CostUSD >= 0) || limits.Time < 0 {
		return journal.Invalidf("a limit cannot be negative")
	}
	if limits.CostUSD > 0 && unpriced != "" {
		return noPrice("a cost limit", unpriced)
	}
	return nil
}

func noPrice(limit, model string) error {
	return journal.Invalidf("%s cannot be kept to, since the price of %s is not known: add it to the models row of the profile, or limit tokens instead", limit, model)
}

// position is what a job has used, and what its next step should use at the least.
type position struct {
	limits, used session.Budget
	nextTokens   int
	nextCost     float64
	day          session.Day
}

func (b *budget) preStep(ctx context.Context, entry agent.Entry, next agent.NextPreStep) (agent.Admission, error) {
	if err := b.check(ctx, entry.Job, true); err != nil {
		return agent.Admission{}, err
	}
	return next(ctx, entry)
}

// spending checks again before each request, since retries and summaries cost money within a step.
func (b *budget) spending(ctx context.Context, job *journal.Job) error {
	return b.check(ctx, job, false)
}

// check returns a pause if another request would pass a limit.
func (b *budget) check(ctx context.Context, job *journal.Job, newStep bool) error {
	var p position
	err := job.Read(ctx, func(s *session.State) {
		p = position{
			limits: s.Budget, used: session.Budget{Steps: s.Steps, Tokens: s.Tokens, CostUSD: s.Usage.Cost(), Time: s.Worked},
			nextTokens: s.Last.Total(), nextCost: s.Last.Cost(), day: s.Day,
		}
		if s.Last.Bytes > 0 { // a step resends the last one, and what has been added since
			p.nextTokens = p.nextTokens * s.Size() / s.Last.Bytes
		}
	})
	if err != nil {
		return err
	}
	if !newStep {
		p.limits.Steps = 0
	}
	if reached, flag := p.reached(); reached != "" {
		return &session.Paused{Cause: session.OverBudget, Reason: fmt.Sprintf("it has reached its budget of %s: resume it with a higher %s", reached, flag)}
	}
	if b.DailyCost > 0 {
		spent, err := b.ledger.today(ctx, job.ID, p.day)
		if err != nil {
			return &journal.StoreError{Err: err}
		}
		if spent+p.nextCost > b.DailyCost || spent >= b.DailyCost {
			return &session.Paused{
				Cause: session.OverBudget, Reason: fmt.Sprintf("all jobs together have reached the daily budget of $%g", b.DailyCost),
				Until: time.Now().UTC().Truncate(24 * time.Hour).Add(24 * time.Hour),
			}
		}
	}
	return nil
}

func (p position) reached() (limit, flag string) {
	switch l := p.limits; {
	case l.Steps > 0 && p.used.Steps >= l.Steps:
		return fmt.Sprint(l.Steps, " steps"), "--max-steps"
	case l.Tokens > 0 && (p.used.Tokens >= l.Tokens || p.used.Tokens+p.nextTokens > l.Tokens):
		return fmt.Sprint(l.Tokens, " tokens"), "--max-tokens"
	case l.CostUSD > 0 && p.used.CostUSD+p.nextCost > l.CostUSD+1e-9:
		return fmt.Sprintf("$%g", l.CostUSD), "--max-cost"
	case l.Time > 0 && p.used.Time >= l.Time:
		return l.Time.String(), "--max-time"
	}
	return "", ""
}
