package loop

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/belay-harness/belay/plugins/journal"
	"github.com/belay-harness/belay/plugins/llm"
	"github.com/belay-harness/belay/session"
)

// chunkEvery is how long streamed text gathers before it is logged for viewers.
const chunkEvery = 50 * time.Millisecond

// chunks logs a reply as it arrives, without holding the stream up. What is
// still gathering at the end is not logged: the reply itself has it.
type chunks struct {
	mu              sync.Mutex
	text, reasoning strings.Builder
	arrived         chan struct{}

	cancel  context.CancelFunc
	done    chan struct{}
	refused error
}

// streamChunks returns a context for the stream, which ends if the log refuses the attempt.
func streamChunks(ctx context.Context, job *journal.Job, attempt int64) (context.Context, *chunks) {
	c := &chunks{arrived: make(chan struct{}, 1), done: make(chan struct{})}
	ctx, c.cancel = context.WithCancel(ctx)
	go func() {
		defer close(c.done)
		// After any failure no more is logged, so the chunks stay a prefix of the reply.
		if err := c.log(ctx, job, attempt); errors.Is(err, session.ErrStale) {
			c.refused = err
			c.cancel()
		}
	}()
	return ctx, c
}

func (c *chunks) log(ctx context.Context, job *journal.Job, attempt int64) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-c.arrived:
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(chunkEvery):
		}
		c.mu.Lock()
		chunk := &session.Chunk{Attempt: attempt, Text: c.text.String(), Reasoning: c.reasoning.String()}
		c.text.Reset()
		c.reasoning.Reset()
		c.mu.Unlock()
		if chunk.Text == "" && chunk.Reasoning == "" {
			continue
		}
		// Not cancelled with the stream: a commit that fails costs the job its cached state.
		if err := job.Append(context.WithoutCancel(ctx), chunk); err != nil {
			return err
		}
	}
}

func (c *chunks) add(delta llm.Delta) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.text.WriteString(delta.Text)
	c.reasoning.WriteString(delta.Reasoning)
	select {
	case c.arrived <- struct{}{}:
	default:
	}
}

// close stops logging, and returns an error if another attempt has taken over.
func (c *chunks) close() error {
	c.cancel()
	<-c.done
	return c.refused
}
