package activities

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/belay-harness/belay/plugins/journal"
	"github.com/belay-harness/belay/session"
	"github.com/belay-harness/belay/workflows"
)

// record puts what a signal brought in the log. A signal has no reply, so the
// log also says why one was not taken.
func (a *Activities) record(ctx context.Context, in workflows.RecordInput) error {
	defer heartbeat(ctx)()
	job, err := load(ctx, a.scope, in.Job)
	if err != nil {
		return err
	}
	data, err := signalled(in)
	if err == nil {
		err = job.Input(ctx, in.ID, data)
	}
	if _, store := errors.AsType[*journal.StoreError](err); store || err == nil {
		return err
	}
	return job.Append(ctx, &session.Notice{Text: "a signal was ignored: " + err.Error()})
}

func signalled(in workflows.RecordInput) (session.Data, error) {
	origin := session.Origin{Input: in.ID, Via: "signal"}
	switch approval, message := in.Approval, in.Message; {
	case approval != nil:
		origin.By = approval.By
		decided := &session.Decided{Origin: origin, Request: approval.Request, Reason: approval.Reason, Answer: approval.Answer}
		switch {
		case approval.Request == "" || approval.Approve == nil && approval.Answer == "":
			return nil, errors.New(`an approval looks like {"request":"ID","approve":true}`)
		case approval.Approve == nil:
			decided.Verdict = session.Answered
		case *approval.Approve:
			decided.Verdict = session.Approved
		default:
			decided.Verdict = session.Denied
		}
		return decided, nil
	case message != nil:
		if origin.By = message.By; strings.TrimSpace(message.Text) == "" {
			return nil, errors.New(`a message looks like {"text":"..."}`)
		}
		return &session.Queued{Origin: origin, Delivery: cmp.Or(session.Delivery(message.Delivery), session.FollowUp), Text: message.Text}, nil
	default:
		return &session.CancelRequested{Origin: origin}, nil
	}
}
