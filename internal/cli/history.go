package cli

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay-harness/belay/client"
	"github.com/belay-harness/belay/internal/view"
	"github.com/belay-harness/belay/session"
)

// eachEvent visits the events that a job has now.
func (in invocation) eachEvent(visit func(session.Event) error) error {
	for update, err := range in.Follow(in.ctx, in.args[0], 0) {
		if err == nil && update.Event != nil {
			err = visit(*update.Event)
		}
		if err != nil || update.Job != nil {
			return err
		}
	}
	return nil
}

func exportCommand() *cobra.Command {
	var format string
	command := command("export JOB", "Print a job's whole log as JSONL, or its conversation as Markdown", 1, 1, func(in invocation) error {
		out := bufio.NewWriter(os.Stdout)
		switch format {
		case "jsonl":
			return errors.Join(in.eachEvent(func(e session.Event) error { return writeJSON(out, e) }), out.Flush())
		case "markdown", "md":
			return errors.Join(in.eachEvent(func(e session.Event) error { return view.Markdown(out, e) }), out.Flush())
		}
		return usagef("unknown format %q: choose jsonl or markdown", format)
	})
	command.Flags().StringVar(&format, "format", "jsonl", "jsonl or markdown")
	return command
}

func replayCommand() *cobra.Command {
	var step int
	command := command("replay JOB [--step N]", "Show a job again, or the exact request of one step; nothing is run", 1, 1, func(in invocation) error {
		if !in.command.Flags().Changed("step") {
			story := view.Transcript{Screen: view.NewScreen(os.Stdout), Prompts: true}
			defer story.Screen.Close()
			return in.eachEvent(story.Event)
		}
		body, err := in.Request(in.ctx, in.args[0], step)
		if view.IsTerminal(os.Stdout) && err == nil {
			body = view.Safe(body) + "\n"
		}
		fmt.Print(body)
		return err
	})
	command.Flags().IntVar(&step, "step", 0, "print the request of the job's `N`th step, counted from 1 over all its turns")
	return command
}

func rmCommand() *cobra.Command {
	var olderThan time.Duration
	var force bool
	command := command("rm JOB... | --older-than DURATION", "Remove all that Belay keeps of finished jobs", 0, -1, func(in invocation) error {
		if (len(in.args) > 0) == (olderThan > 0) {
			return usagef("name the jobs to remove, or else give --older-than, as in --older-than 720h")
		}
		jobs, err := in.doomed(olderThan, force)
		if err != nil {
			return err
		}
		for _, job := range jobs {
			err := in.Remove(in.ctx, job.ID, client.Removal{Force: force})
			switch {
			case err == nil:
				fmt.Println(job.ID)
			case olderThan > 0 && client.CodeOf(err) == client.Conflict:
				fmt.Fprintln(os.Stderr, "Skipped:", view.Line(err.Error(), 1000))
			default:
				return err
			}
		}
		return nil
	})
	command.Flags().BoolVar(&force, "force", false, "also remove a job whose clone has work that was never applied")
	command.Flags().DurationVar(&olderThan, "older-than", 0, "remove every finished job that has not changed for this long")
	return command
}

// doomed finds every job first, so that a mistake in one name, or a named job that has to stay, removes nothing.
func (in invocation) doomed(olderThan time.Duration, force bool) (jobs []client.Job, err error) {
	for _, id := range in.args {
		job, err := in.Job(in.ctx, id)
		if err == nil && len(in.args) > 1 {
			err = in.Remove(in.ctx, job.ID, client.Removal{Force: force, DryRun: true})
		}
		if jobs = append(jobs, job); err != nil {
			return nil, err
		}
	}
	if olderThan > 0 {
		jobs, err = in.Select(in.ctx, client.Query{Subagents: true})
		jobs = slices.DeleteFunc(jobs, func(job client.Job) bool { return !job.AtRest() || time.Since(job.Updated) < olderThan })
	}
	return jobs, err
}
