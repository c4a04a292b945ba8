package compact

import (
	"context"
	"fmt"
	"slices"

	"github.com/belay-harness/belay/plugins/journal"
	"github.com/belay-harness/belay/session"
)

// truncated reports whether a provider counted far fewer tokens than any tokenizer would.
func truncated(m session.Measure) bool {
	return m.PromptTokens > 0 && m.Bytes > 16<<10 && m.Bytes > 12*m.PromptTokens
}

func warnOfTruncation(ctx context.Context, job *journal.Job) error {
	return job.Update(ctx, func(s *session.State) ([]session.Data, error) {
		if !truncated(s.Last) || slices.Contains(s.Warned, "truncation") {
			return nil, nil
		}
		return []session.Data{&session.Notice{Once: "truncation", Text: fmt.Sprintf(
			"the server counted %d tokens in a request of about %d, so it may be cutting the prompt short: raise its context length, or give --context-window",
			s.Last.PromptTokens, s.Last.Bytes/session.BytesPerToken)}}, nil
	})
}
