package session

import (
	"cmp"
	"time"
)

// Budget is the most that a job may use, over all its turns. Zero means no limit.
type Budget struct {
	Steps   int           `json:"steps,omitempty"`
	Tokens  int           `json:"tokens,omitempty"` // of prompts and completions, cached ones included
	CostUSD float64       `json:"cost_usd,omitempty"`
	Time    time.Duration `json:"time_ns,omitempty"` // at work: neither waiting nor paused
}

// Rebudgeted replaces the limits that it sets.
type Rebudgeted struct {
	By string `json:"by,omitempty"`
	Budget
}

func (*Rebudgeted) EventType() string { return "job/budget" }

func (d *Rebudgeted) apply(s *State, _ Event) error {
	s.Budget = d.over(s.Budget)
	return nil
}

// over takes from old the limits that b does not set.
func (b Budget) over(old Budget) Budget {
	return Budget{cmp.Or(b.Steps, old.Steps), cmp.Or(b.Tokens, old.Tokens), cmp.Or(b.CostUSD, old.CostUSD), cmp.Or(b.Time, old.Time)}
}

// Usage is what a request cost or, in a state, what all have cost.
type Usage struct {
	PromptTokens     int      `json:"prompt_tokens"` // cached ones included
	CompletionTokens int      `json:"completion_tokens"`
	CachedTokens     int      `json:"cached_tokens"`
	CostUSD          *float64 `json:"cost_usd"` // nil if the model has no known price
	// CacheWrites is how many of the prompt's tokens were written to a cache, which can cost more.
	CacheWrites int `json:"cache_write_tokens,omitempty"`
	// Aside marks a request that was not a step's, such as for a summary.
	Aside bool `json:"aside,omitempty"`
}

func (*Usage) EventType() string { return "usage" }

// Day is what a job has cost on the latest day that it cost anything.
type Day struct {
	Date    string  `json:"date"` // in UTC
	CostUSD float64 `json:"cost_usd"`
}

// Measure is a request's size, and what the provider made of it.
type Measure struct {
	Bytes int
	Usage
}

// BytesPerToken is a guess, for when a provider does not count.
const BytesPerToken = 4

func (d *Usage) apply(s *State, e Event) error {
	tokens := d.Total()
	if !d.Aside {
		s.Last, tokens = Measure{s.Step.Bytes, *d}, cmp.Or(tokens, s.Size()/BytesPerToken)
	}
	s.Tokens += tokens
	if s.Usage = s.Usage.plus(*d); d.CostUSD == nil {
		return nil
	}
	if date := e.Time.Format(time.DateOnly); date != s.Day.Date {
		s.Day = Day{Date: date}
	}
	s.Day.CostUSD += d.Cost()
	return nil
}

func (d Usage) plus(more Usage) Usage {
	d.PromptTokens += more.PromptTokens
	d.CompletionTokens += more.CompletionTokens
	d.CachedTokens += more.CachedTokens
	d.CacheWrites += more.CacheWrites
	if more.CostUSD != nil {
		d.CostUSD = new(d.Cost() + more.Cost())
	}
	return d
}

// Plus adds up two amounts.
func (b Budget) Plus(more Budget) Budget {
	return Budget{b.Steps + more.Steps, b.Tokens + more.Tokens, b.CostUSD + more.CostUSD, b.Time + more.Time}
}

// Used is what the job itself has used, without its subagents.
func (s *State) Used() Budget { return Budget{s.Steps, s.Tokens, s.Usage.Cost(), s.Worked} }

// Total is the tokens of the prompt and the completion together.
func (d Usage) Total() int { return d.PromptTokens + d.CompletionTokens }

// Cost is the cost, or 0 if it is not known.
func (d Usage) Cost() float64 {
	if d.CostUSD == nil {
		return 0
	}
	return *d.CostUSD
}

// worked is how much of the time up to an event the job was at work. Time that
// ends in a new attempt is not counted: it was a wait to retry, or the daemon was down.
func (s *State) worked(e Event, data Data) time.Duration {
	switch data.(type) {
	case *RequestStart, *ToolAttached, *Placed:
		return 0
	}
	if !s.Turn.Open || s.Resumable() || s.Waiting != "" || len(s.Pending()) > 0 {
		return 0
	}
	return max(e.Time.Sub(s.Updated), 0)
}
