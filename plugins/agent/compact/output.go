package compact

import (
	"cmp"
	"context"
	"fmt"

	"github.com/belay-harness/belay/plugins/journal"
	"github.com/belay-harness/belay/plugins/store"
	"github.com/belay-harness/belay/plugins/tools"
	"github.com/belay-harness/belay/session"
)

type outputArguments struct {
	ID     string `json:"id"`
	Offset int    `json:"offset,omitempty" jsonschema:"In bytes"`
}

// readOutput is the tool that reads a result from the log, in parts that leave room in the window.
func readOutput(from store.Store) tools.Definition[outputArguments] {
	return tools.Definition[outputArguments]{
		Name: "read_output", Description: "Read a tool result that was cut or removed, by the id that its note gives.", Retry: tools.Repeatable,
		Safe: func(outputArguments) bool { return true },
		Plan: tools.Harmless[outputArguments],
		Run: func(ctx context.Context, call *tools.Call, args outputArguments) (session.Outcome, error) {
			var seq int64
			room := tools.MaxOutput
			err := call.Job.Read(ctx, func(s *session.State) {
				if seq = s.Results[session.CallKey(args.ID)]; window(s) > 0 {
					room = max(min(room, window(s)/8), 1000)
				}
			})
			if err != nil || seq == 0 {
				return session.Outcome{}, cmp.Or(err, fmt.Errorf("no result has the id %.40q", args.ID))
			}
			e, err := from.Event(ctx, call.Job.ID, seq)
			if err != nil {
				return session.Outcome{}, &journal.StoreError{Err: err}
			}
			data, err := e.Decode()
			if result, ok := data.(*session.ToolResult); ok {
				outcome, err := page(cmp.Or(result.Whole, result.Text), args.Offset, room)
				if args.Offset == 0 {
					outcome.Images = result.Images
				}
				return outcome, err
			}
			return session.Outcome{}, err
		},
	}
}

func page(text string, offset, room int) (session.Outcome, error) {
	if offset < 0 || offset > len(text) {
		return session.Outcome{}, fmt.Errorf("the result has %d bytes", len(text))
	}
	from, to := tools.Boundary(text, offset), tools.Boundary(text, offset+room)
	if to == len(text) {
		return session.Outcome{Text: text[from:]}, nil
	}
	return session.Outcome{Text: fmt.Sprintf("%s\n[%d more bytes, from offset %d]", text[from:to], len(text)-to, to)}, nil
}
