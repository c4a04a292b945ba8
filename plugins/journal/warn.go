package journal

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/belay-harness/belay/session"
)

// Warn tells whoever watches the job each thing that it has not yet been told this way.
func (j *Job) Warn(ctx context.Context, texts ...string) error {
	if len(texts) == 0 {
		return nil
	}
	return j.Update(ctx, func(s *session.State) (notices []session.Data, _ error) {
		for _, text := range texts {
			if once := fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))); !slices.Contains(s.Warned, once) {
				notices = append(notices, &session.Notice{Text: text, Once: once})
			}
		}
		return notices, nil
	})
}
