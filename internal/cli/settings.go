package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cast"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/spf13/viper"

	"github.com/belay-harness/belay/internal/suggest"
	"github.com/belay-harness/belay/internal/textfile"
	"github.com/belay-harness/belay/session"
	"github.com/belay-harness/belay/worker/profile"
)

// jobFlags defines the settings of a job.
func jobFlags(f *pflag.FlagSet, s *session.Settings) {
	f.StringVar(&s.Preset, "preset", "", "the kind of agent: coding (the default), code, review, minimal, rounds, or one of your own")
	f.StringVar(&s.Provider, "provider", "", "the model's provider (default: the first that has a key)")
	f.StringVar(&s.Model, "model", "", "the model (default: the provider's)")
	f.StringArrayVar(&s.FallbackModels, "fallback-model", nil, "a `model` to try before pausing; repeat it for more")
	f.IntVar(&s.ContextWindow, "context-window", 0, "the model's context window, in `tokens`")
	f.StringVar(&s.Sandbox, "sandbox", session.SandboxAuto, "what runs the shell: auto, docker, os or none")
	f.StringVar(&s.Image, "image", "", "the Docker image of the sandbox")
	f.StringVar((*string)(&s.Mode), "mode", "", "what runs without asking: read-only, ask, workspace-write (the default) or full-access")
	f.BoolVar(&s.Network, "network", false, "let every command reach the network")
	f.StringVar(&s.Setup, "setup", "", "a `command` to run once, with network, before the first step")
	f.StringArrayVar(&s.Mounts, "mount", nil, "a `path` that the job may read")
	f.StringArrayVar(&s.Env, "env", nil, "the `name` of a variable that commands get")
	f.StringArrayVar(&s.Allow, "allow", nil, "a `rule` for calls that need not ask, such as 'bash(go test)'")
	f.StringArrayVar(&s.Ask, "ask", nil, "a `rule` for calls that must ask")
	f.StringArrayVar(&s.Deny, "deny", nil, "a `rule` for calls that may not run")
	f.StringVar(&s.Until, "until", "", "a `command` that must pass, in the sandbox, for the job to complete")
	f.Var((*schemaFlag)(&s.OutputSchema), "output-schema", "a JSON Schema that the answer must fit: a `file`, or the JSON itself")
	budgetFlags(f, &s.Budget)
	f.BoolVar(&s.Unattended, "unattended", false, "deny whatever would ask, and cancel the job if this command is interrupted")
}

func budgetFlags(f *pflag.FlagSet, b *session.Budget) {
	f.IntVar(&b.Steps, "max-steps", 0, "pause the job after this many `steps` in all")
	f.IntVar(&b.Tokens, "max-tokens", 0, "pause it at this many `tokens` in all")
	f.Float64Var(&b.CostUSD, "max-cost", 0, "pause it at this many US `dollars` in all")
	f.DurationVar(&b.Time, "max-time", 0, "pause it after this much work, such as 90m; waiting does not count")
}

type daemonSettings struct {
	profile  string
	patches  []string
	logLevel string
	idleExit time.Duration
}

func profileFlags(f *pflag.FlagSet, s *daemonSettings) {
	f.StringVar(&s.profile, "profile", profile.Default, "the `name` or path of the profile")
	f.StringArrayVar(&s.patches, "patch", nil, "a `file` of changes to the profile")
}

// daemonFlags defines the settings of the daemon.
func daemonFlags(f *pflag.FlagSet, s *daemonSettings) {
	profileFlags(f, s)
	f.StringVar(&s.logLevel, "log-level", "info", "trace, debug, info, warn or error")
	f.DurationVar(&s.idleExit, "idle-exit", 10*time.Minute, "how long a daemon that started by itself stays with nothing to do")
}

// settingNames lists the flags that BELAY_* variables and config.yaml can set too.
func settingNames() (names []string) {
	f := pflag.NewFlagSet("", pflag.ContinueOnError)
	jobFlags(f, &session.Settings{})
	daemonFlags(f, &daemonSettings{})
	f.VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	return names
}

// applySettings gives each setting that has no flag its value from the
// environment, or else from config.yaml. Rules add up instead, so that a
// flag never drops a rule that the user has put in the file.
func (in invocation) applySettings() error {
	path := in.home.Path("config.yaml")
	file, err := readConfig(path)
	if err != nil {
		return usagef("%s: %v", path, err)
	}
	env := viper.New()
	env.SetEnvPrefix("belay")
	env.SetEnvKeyReplacer(strings.NewReplacer("-", "_"))
	env.AutomaticEnv()
	for _, name := range settingNames() {
		flag := in.command.Flags().Lookup(name)
		if flag == nil {
			continue
		}
		settled, isRule := flag.Changed, name == "allow" || name == "ask" || name == "deny"
		for _, source := range []struct {
			*viper.Viper
			name string
		}{{env, "BELAY_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))}, {file, path + ": " + name}} {
			if !source.IsSet(name) || settled && !isRule {
				continue
			}
			if err := set(flag, source.Viper); err != nil {
				return usagef("%s: %v", source.name, err)
			}
			settled = true
		}
		if settled && strings.HasPrefix(name, "max-") && flag.Value.String() == flag.DefValue {
			return usagef("%s cannot be 0: give a limit, or leave it out", name)
		}
	}
	return nil
}

// listItem is an item of a list written with commas, which do not count inside a rule's brackets.
var listItem = regexp.MustCompile(`(?:[^,(\n]|\([^)]*\)?)+`)

func set(flag *pflag.Flag, source *viper.Viper) error {
	_, wantsList := flag.Value.(pflag.SliceValue)
	values, isList := source.Get(flag.Name).([]any)
	if !isList {
		values = []any{source.Get(flag.Name)}
	} else if !wantsList {
		return errors.New("it takes one value, not a list")
	}
	for _, value := range values {
		text, err := cast.ToStringE(value)
		if err != nil {
			return fmt.Errorf("%v is not a plain value: put it in quotes", value)
		}
		items := []string{text}
		if wantsList && !isList {
			items = listItem.FindAllString(text, -1)
		}
		for _, item := range items {
			if flag.Value.Set(strings.TrimSpace(item)) != nil {
				return fmt.Errorf("%q is not a valid %s", item, flag.Value.Type())
			}
		}
	}
	return nil
}

func readConfig(path string) (*viper.Viper, error) {
	file := viper.New()
	file.SetConfigType("yaml")
	text, err := textfile.Read(path, 1<<20)
	if errors.Is(err, fs.ErrNotExist) {
		return file, nil
	}
	text, second := textfile.OneDocument(text)
	if second > 0 {
		return nil, fmt.Errorf("line %d: %s", second, textfile.SecondDocument)
	}
	if err == nil {
		err = file.ReadConfig(strings.NewReader(text))
	}
	known := settingNames()
	for _, key := range file.AllKeys() {
		if !slices.Contains(known, key) {
			return nil, fmt.Errorf("unknown setting %q%s", key, suggest.Hint(key, known))
		}
	}
	return file, err
}

// withJobFlags adds the flags of a command that describes a job.
func withJobFlags(command *cobra.Command, s *session.Settings) *cobra.Command {
	command.Flags().SortFlags = false
	command.Flags().StringVarP(&s.Workspace, "directory", "C", ".", "the workspace")
	command.Flags().StringVar(&s.Repo, "repo", "", "give the job its own clone of the repository at this `path or URL`")
	command.MarkFlagsMutuallyExclusive("directory", "repo")
	jobFlags(command.Flags(), s)
	return command
}

// completeJob fills in a job's settings from where the flags leave off.
func (in invocation) completeJob(s *session.Settings) error {
	if err := in.applySettings(); err != nil {
		return err
	}
	if !in.command.Flags().Changed("image") && s.Sandbox != session.SandboxAuto && s.Sandbox != "docker" {
		s.Image = "" // a standing choice of image is no reason to refuse another sandbox
	}
	for i, mount := range s.Mounts { // no shell has expanded one that came from the file
		if rest, ok := strings.CutPrefix(mount, "~/"); ok {
			s.Mounts[i] = os.Getenv("HOME") + "/" + rest
		}
	}
	return nil
}
