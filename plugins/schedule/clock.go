package schedule

import (
	"context"
	"errors"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	sdk "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/belay-harness/belay/client"
	"github.com/belay-harness/belay/plugins/journal"
	"github.com/belay-harness/belay/workflows"
)

// clock is the Temporal Schedules of one store.
type clock struct {
	schedules sdk.ScheduleClient
	queue     string
}

func (c clock) id(name string) string { return c.queue + "-" + name }

// set creates a schedule if need be, and pauses it or not. Firings that were missed overlap, so all but one are skipped.
func (c clock) set(ctx context.Context, s client.Schedule) error {
	_, err := c.schedules.Create(ctx, sdk.ScheduleOptions{
		ID: c.id(s.Name), Spec: sdk.ScheduleSpec{CronExpressions: []string{s.Cron}, TimeZoneName: s.Zone},
		Overlap: enumspb.SCHEDULE_OVERLAP_POLICY_SKIP, CatchupWindow: 365 * 24 * time.Hour, Paused: s.Paused,
		Action: &sdk.ScheduleWorkflowAction{
			ID: c.id(s.Name), Workflow: workflows.Launch, Args: []any{s.Name}, TaskQueue: c.queue, WorkflowTaskTimeout: workflows.TaskTimeout,
		},
	})
	if invalid, ok := errors.AsType[*serviceerror.InvalidArgument](err); ok {
		return journal.Invalidf("%q is not a cron expression such as '0 3 * * *': %s", s.Cron, invalid.Message)
	} else if !errors.Is(err, temporal.ErrScheduleAlreadyRunning) {
		return err
	}
	handle := c.schedules.GetHandle(ctx, c.id(s.Name))
	now, err := handle.Describe(ctx)
	switch {
	case err != nil || now.Schedule.State.Paused == s.Paused:
		return err
	case s.Paused:
		return handle.Pause(ctx, sdk.SchedulePauseOptions{})
	}
	return handle.Unpause(ctx, sdk.ScheduleUnpauseOptions{})
}

// next is when a schedule fires next, or the zero time if it never will.
func (c clock) next(ctx context.Context, name string) (time.Time, error) {
	now, err := c.schedules.GetHandle(ctx, c.id(name)).Describe(ctx)
	if err != nil || len(now.Info.NextActionTimes) == 0 {
		return time.Time{}, err
	}
	return now.Info.NextActionTimes[0], nil
}

func (c clock) remove(ctx context.Context, name string) error {
	err := c.schedules.GetHandle(ctx, c.id(name)).Delete(ctx)
	if _, gone := errors.AsType[*serviceerror.NotFound](err); gone {
		return nil
	}
	return err
}
