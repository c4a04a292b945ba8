package cli

import (
	"cmp"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/belay-harness/belay/client"
	"github.com/belay-harness/belay/internal/demo"
	"github.com/belay-harness/belay/internal/service"
	"github.com/belay-harness/belay/internal/textfile"
	"github.com/belay-harness/belay/internal/view"
)

func loginCommand() *cobra.Command {
	var login client.Login
	var remove bool
	command := command("login [PROVIDER]", "Store a provider's key, typed or from stdin", 0, 1, func(in invocation) (err error) {
		if len(in.args) > 0 {
			login.Provider = in.args[0]
		}
		if !remove {
			if login.Key, err = readKey(); err != nil {
				return err
			}
		}
		stored, err := in.Login(in.ctx, login)
		if err == nil && remove {
			fmt.Fprintf(os.Stderr, "No key is stored for %s now.\n", stored.Endpoint)
		} else if err == nil {
			fmt.Fprintf(os.Stderr, "Stored the key for %s. It goes only to %s.\n", stored.Provider, stored.Endpoint)
		}
		return err
	})
	command.Flags().StringVar(&login.Provider, "provider", "", "the provider (default: openai)")
	command.Flags().BoolVar(&remove, "remove", false, "remove the stored key")
	return command
}

func readKey() (string, error) {
	if !view.IsTerminal(os.Stdin) {
		key, err := textfile.Decode(os.Stdin, 1<<16)
		return key, cmp.Or(err, client.CheckText("key", key))
	}
	fmt.Fprint(os.Stderr, "API key: ")
	key, err := term.ReadPassword(int(os.Stdin.Fd()))
	fmt.Fprintln(os.Stderr)
	return string(key), cmp.Or(err, client.CheckText("key", string(key)))
}

func doctorCommand() *cobra.Command {
	var sub client.Submission
	var asJSON bool
	return jsonFlag(withJobFlags(command("doctor [flags]", "Check all that a job with these flags needs, and say how to mend it", 0, 0, func(in invocation) error {
		if err := in.completeJob(&sub.Settings); err != nil {
			return err
		}
		findings, err := in.examine(sub)
		if err != nil {
			return err
		}
		var verdict error
		for _, finding := range findings {
			if !finding.OK {
				verdict = exitFailed
			}
			if !asJSON {
				fmt.Printf("%s %-9s %s\n", view.PaletteFor(os.Stdout).Mark(finding.OK), finding.Check, view.Line(finding.Detail, 1000))
			}
		}
		if asJSON {
			err = printJSON(findings)
		}
		return cmp.Or(err, verdict)
	}), &sub.Settings), &asJSON, "print a JSON array")
}

func (in invocation) examine(sub client.Submission) ([]client.Finding, error) {
	daemon, failure := in.Daemon(in.ctx)
	if failure != nil && in.Remote() {
		return []client.Finding{{Check: "daemon", Detail: failure.Error()}}, nil
	} else if failure != nil {
		detail := fmt.Sprintf("%v; mend that first, since it runs the other checks (its log is %s)", failure, in.home.Log())
		return []client.Finding{{Check: "daemon", Detail: detail}}, nil
	}
	detail := fmt.Sprintf("%s, pid %d, Temporal: %s", daemon.Version, daemon.PID, cmp.Or(daemon.Cluster, "embedded"))
	findings, err := in.Doctor(in.ctx, sub)
	if daemon.ReloadError != "" {
		detail = "it serves an older profile until this is mended: " + daemon.ReloadError
	}
	return append([]client.Finding{{Check: "daemon", OK: daemon.ReloadError == "", Detail: detail}}, findings...), err
}

func serviceCommand() *cobra.Command {
	with := func(act func(*service.Service) error) func(invocation) error {
		return func(in invocation) error {
			s, err := service.For(in.home, os.Stderr)
			if err != nil {
				return err
			}
			return act(s)
		}
	}
	return parent("service", "Start the daemon at boot, so that jobs resume with nobody there",
		command("install", "Install and start a systemd user unit, or a launchd agent", 0, 0, with((*service.Service).Install)),
		command("uninstall", "Stop and remove it", 0, 0, with((*service.Service).Uninstall)),
	)
}

func demoCommand() *cobra.Command {
	return &cobra.Command{
		Use: "demo", Short: "Watch a job survive kill -9; it needs no key and no Docker", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return demo.Run(ctx, view.NewScreen(os.Stdout), newClient)
		},
	}
}
