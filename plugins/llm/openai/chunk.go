package openai

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/belay-harness/belay/internal/plainjson"
	"github.com/belay-harness/belay/plugins/llm/wire"
	"github.com/belay-harness/belay/session"
)

// chunk is one event of a stream, or a whole completion.
type chunk struct {
	Choices []choice
	Usage   *usage
	Groq    struct {
		Usage *usage
		Error json.RawMessage
	} `json:"x_groq"`
	Error  json.RawMessage
	Object string
}

type choice struct {
	Delta        *piece
	Message      *piece     // of a whole completion
	Finish       string     `json:"finish_reason"`
	NativeFinish wire.Loose `json:"native_finish_reason"`
	Usage        *usage
	Error        json.RawMessage
}

// piece is part of the assistant's message.
type piece struct {
	Content          content
	Refusal          string
	ReasoningContent *string `json:"reasoning_content"`
	Reasoning        wire.Loose
	Details          []map[string]json.RawMessage `json:"reasoning_details"`
	Calls            []callPiece                  `json:"tool_calls"`
	signatures
}

type callPiece struct {
	Index    *int
	ID       wire.Loose
	Function struct {
		Name      string
		Arguments wire.Loose
	}
	signatures
}

// content is a string on the wire, or else a list of parts, which is how it can hold thinking.
type content struct{ text, thinking string }

type part struct {
	Type     string   `json:"type"`
	Text     string   `json:"text,omitempty"`
	Thinking []part   `json:"thinking,omitempty"`
	Image    imageURL `json:"image_url,omitzero"`
}

type imageURL struct {
	URL string `json:"url"`
}

func (c *content) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, &c.text)
	}
	var parts []struct {
		Type, Text string
		Thinking   json.RawMessage
	}
	if err := json.Unmarshal(data, &parts); err != nil {
		return err
	}
	var text, thinking strings.Builder
	for _, p := range parts {
		if p.Type != "thinking" && p.Type != "reasoning" {
			text.WriteString(p.Text)
			continue
		}
		thoughts := []part{{}}
		if json.Unmarshal(p.Thinking, &thoughts[0].Text) != nil && json.Unmarshal(p.Thinking, &thoughts) != nil {
			thoughts = []part{{Text: p.Text}}
		}
		for _, thought := range thoughts {
			thinking.WriteString(thought.Text)
		}
	}
	c.text, c.thinking = text.String(), thinking.String()
	return nil
}

func (c content) MarshalJSON() ([]byte, error) {
	if c.thinking == "" {
		return plainjson.Marshal(c.text)
	}
	parts := []part{{Type: "thinking", Thinking: []part{{Type: "text", Text: c.thinking}}}}
	if c.text != "" {
		parts = append(parts, part{Type: "text", Text: c.text})
	}
	return plainjson.Marshal(parts)
}

// usage counts in floats, because some services write 12.0.
type usage struct {
	Prompt     float64 `json:"prompt_tokens"`
	Completion float64 `json:"completion_tokens"`
	Details    struct {
		Cached float64 `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
	CacheHit float64         `json:"prompt_cache_hit_tokens"` // DeepSeek
	Cached   float64         `json:"cached_tokens"`           // Moonshot
	Cost     json.RawMessage `json:"cost"`                    // in dollars: a number, or Perplexity's object
	Ticks    *float64        `json:"cost_in_usd_ticks"`       // xAI
}

// UnmarshalJSON takes what it can: an odd figure is no reason to lose a reply.
func (u *usage) UnmarshalJSON(data []byte) error {
	type plain usage
	_ = json.Unmarshal(data, (*plain)(u))
	return nil
}

const ticksPerDollar = 1e10

// update takes the figures that u gives. They are totals so far, however often they come.
func (u *usage) update(total *session.Usage) {
	if u == nil {
		return
	}
	count := func(n float64) int { return int(min(max(n, 0), 1e9)) }
	total.PromptTokens = cmp.Or(count(u.Prompt), total.PromptTokens)
	total.CompletionTokens = cmp.Or(count(u.Completion), total.CompletionTokens)
	total.CachedTokens = cmp.Or(count(u.Details.Cached), count(u.CacheHit), count(u.Cached), total.CachedTokens)
	var cost struct {
		Total *float64 `json:"total_cost"`
	}
	switch {
	case u.Ticks != nil:
		total.CostUSD = new(*u.Ticks / ticksPerDollar)
	case wire.Blank(u.Cost):
	case json.Unmarshal(u.Cost, &cost.Total) == nil, json.Unmarshal(u.Cost, &cost) == nil:
		total.CostUSD = cost.Total
	}
}
