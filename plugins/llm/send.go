package llm

import (
	"context"

	"github.com/belay-harness/belay/kernel"
	"github.com/belay-harness/belay/plugins/journal"
)

// Sending wraps each request that is made for a job.
var Sending = kernel.NewWaterfall[Outgoing, Reply]("llm/sending")

// Outgoing is a request on its way.
type Outgoing struct {
	Job *journal.Job
	Request
}

// Send makes a job's request, through [Sending].
func Send(ctx context.Context, job *journal.Job, provider Provider, req Request, delta func(Delta)) (Reply, error) {
	return Sending.Run(ctx, job.Scope, Outgoing{job, req}, func(ctx context.Context, out Outgoing) (Reply, error) {
		return provider.Stream(ctx, out.Request, delta)
	})
}
