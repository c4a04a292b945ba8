package api

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay-harness/belay/client"
	"github.com/belay-harness/belay/internal/bounds"
	"github.com/belay-harness/belay/kernel"
	"github.com/belay-harness/belay/plugins/credentials"
	"github.com/belay-harness/belay/plugins/journal"
	"github.com/belay-harness/belay/plugins/llm"
	"github.com/belay-harness/belay/plugins/store"
	"github.com/belay-harness/belay/session"
)

// SubmitterKey finds the submitter.
var SubmitterKey = kernel.NewKey[Submitter]("submitter")

// Submitter takes jobs from other plugins, as the API does from clients.
type Submitter interface {
	Submit(context.Context, client.Submission) (client.Job, error)
	// Vet refuses what Submit would, and otherwise returns the submission for use
	// later: with its provider settled, and only the variables that it needs.
	Vet(context.Context, client.Submission) (client.Submission, error)
}

func (a *api) submit(r *http.Request, sub client.Submission) (client.Job, error) {
	sub.ID = cmp.Or(sub.ID, client.NewID())
	return a.Submit(r.Context(), sub)
}

func (a *api) Vet(ctx context.Context, sub client.Submission) (client.Submission, error) {
	settings, err := a.admit(ctx, sub)
	if err != nil {
		return sub, err
	}
	if address, err := url.Parse(settings.Repo); err == nil && address.User != nil {
		if _, has := address.User.Password(); has || strings.HasPrefix(address.Scheme, "http") {
			return sub, journal.Invalidf("a URL with credentials in it cannot be kept for later: use a git credential helper")
		}
	}
	sub.Environ = nil
	provider, err := llm.Named(a.scopeOf(settings), settings.Provider)
	if err != nil {
		return sub, err
	}
	needed := append([]string{provider.Info().KeyVariable, provider.Info().EndpointVariable}, settings.Env...)
	maps.DeleteFunc(sub.Env, func(name, _ string) bool { return !slices.Contains(needed, name) })
	sub.Settings.Provider = settings.Provider
	return sub, nil
}

func (a *api) Submit(ctx context.Context, sub client.Submission) (client.Job, error) {
	return a.making(sub.ID, func() (client.Job, error) { return a.create(context.WithoutCancel(ctx), sub) })
}

// making has a job made under an id, by one request at a time.
func (a *api) making(id string, create func() (client.Job, error)) (client.Job, error) {
	if !session.ValidID(id) {
		return client.Job{}, journal.Invalidf("%.110q cannot be a job's id: use up to 100 letters, digits, dots, dashes and underscores, and begin with a letter or a digit", id)
	}
	// Of two that race with one id, the second's key must not replace the first's.
	job, err, _ := a.submitting.Do(id, func() (any, error) { return create() })
	summary, _ := job.(client.Job)
	return summary, err
}

func (a *api) create(ctx context.Context, sub client.Submission) (client.Job, error) {
	if job, err := a.store.Job(ctx, sub.ID); !errors.Is(err, store.ErrNotFound) {
		return job, err
	}
	settings, err := a.admit(ctx, sub)
	if err == nil && settings.Repo != "" {
		settings, err = journal.Clone.Run(ctx, a.scopeOf(settings), journal.Cloning{Settings: settings, Environ: sub.Environ},
			func(context.Context, journal.Cloning) (session.Settings, error) { return settings, errNoCloner })
	}
	if err != nil {
		return client.Job{}, err
	}
	err = a.credentials.Keep(sub.ID, a.secrets(settings, sub.Env), func() error {
		return a.journal.Create(ctx, sub.ID, settings, &session.Queued{Origin: sub.Origin, Delivery: session.FollowUp, Text: sub.Prompt})
	})
	if err != nil {
		return client.Job{}, err
	}
	return a.store.Job(ctx, sub.ID)
}

var errNoCloner = journal.Invalidf("no plugin of the daemon's profile makes clones: add the row `repo`")

// admit returns the settings that a job would have.
func (a *api) admit(ctx context.Context, sub client.Submission) (session.Settings, error) {
	admitting, err := a.resolve(sub)
	if err := cmp.Or(client.CheckText("prompt", sub.Prompt), err); err != nil {
		return session.Settings{}, err
	}
	if err := llm.Shell(sub.Env).Choose(admitting.Scope, a.credentials, &admitting.Settings); err != nil {
		return session.Settings{}, err
	}
	settings, err := admitting.Complete(ctx)
	if err != nil {
		return session.Settings{}, err
	}
	return settings, a.checkReach(settings)
}

// checkReach refuses a job that could write to a file of the profile, and so change its own rules.
func (a *api) checkReach(s session.Settings) error {
	if s.Mode == session.ReadOnly || s.Mode == session.FullAccess && s.Sandbox == session.SandboxNone {
		return nil // it can write nothing, or has been given everything
	}
	for _, path := range append([]string{a.host.Home.Path("config.yaml"), a.host.Home.Path("hooks.json")}, a.host.Profile.Status().Paths...) {
		resolved, _ := filepath.EvalSymlinks(path)
		dir, _ := filepath.EvalSymlinks(filepath.Dir(path))
		for _, place := range []string{resolved, filepath.Join(dir, filepath.Base(path))} { // a link can be replaced too
			if bounds.Within(s.Workspace, place) && !bounds.Within(string(a.host.Home), place) && !bounds.Within(filepath.Join(s.Workspace, ".belay"), place) {
				return journal.Invalidf("%s configures Belay, and in this workspace the agent could change its own rules: move it out, or into .belay", place)
			}
		}
	}
	return nil
}

func (a *api) scopeOf(s session.Settings) *kernel.Scope { return journal.ScopeOf(a.scope, s) }

// secrets picks what a job may have from a sender's environment.
func (a *api) secrets(settings session.Settings, env client.Env) credentials.Secrets {
	secrets := credentials.Secrets{Keys: llm.Shell(env).Keys(llm.Everywhere(a.scope)), Env: map[string]string{}}
	for _, name := range settings.Env {
		if value, set := env[name]; set {
			secrets.Env[name] = value
		}
	}
	return secrets
}

// resolve begins a submission, on the profile as it has last been saved.
func (a *api) resolve(from client.Submission) (journal.Submission, error) {
	a.host.Profile.Refresh()
	from.Settings.Preset = cmp.Or(from.Settings.Preset, defaultPreset)
	sub, err := journal.Submit(a.scope, from.Settings, from.Env)
	if err == nil {
		err = cmp.Or(a.check(&sub.Settings), a.checkEnv(sub.Settings.Env, sub.Env))
	}
	if sub.Settings.Repo != "" {
		sub.Settings.Workspace = bounds.Clone(a.host.Home, from.ID)
	}
	return sub, err
}

// defaultPreset is the preset of a job that names none.
const defaultPreset = "coding"

// check checks the settings that belong to no plugin, and resolves their paths.
func (a *api) check(s *session.Settings) (err error) {
	s.HomeID, s.Mode = a.host.HomeID, cmp.Or(s.Mode, session.WorkspaceWrite)
	switch {
	case s.Parent != "" || s.Top != "" || s.Call != "" || s.Depth != 0 || s.SandboxHome != "":
		return journal.Invalidf("parent, top, call, depth and sandbox_home cannot be set: only a job starts a subagent")
	case !slices.Contains(session.Modes, s.Mode):
		return journal.Invalidf("unknown mode %q: choose read-only, ask, workspace-write or full-access", s.Mode)
	case s.ContextWindow < 0:
		return journal.Invalidf("the context window cannot be %d tokens", s.ContextWindow)
	}
	if s.Repo != "" && s.Workspace == "" { // its clone takes the place of this
		s.Workspace = "/"
	}
	if s.Workspace, err = realPath("directory", s.Workspace); err != nil {
		return err
	}
	if info, err := os.Stat(s.Workspace); err != nil || !info.IsDir() {
		return journal.Invalidf("%s is not a directory", s.Workspace)
	}
	if filepath.IsAbs(s.Repo) {
		if _, err := realPath("repository", s.Repo); err != nil {
			return err
		}
	}
	for i, mount := range s.Mounts {
		if s.Mounts[i], err = realPath("mount", mount); err != nil {
			return err
		}
	}
	var models []string
	for _, model := range s.FallbackModels { // one that came twice would be tried for ever
		if model != "" && !slices.Contains(models, model) {
			models = append(models, model)
		}
	}
	s.FallbackModels = models
	return nil
}

func (a *api) checkEnv(names []string, env client.Env) error {
	for _, name := range names {
		if before, _, assigns := strings.Cut(name, "="); assigns {
			return journal.Invalidf("--env takes a name alone, so that no value is logged: export %s, and pass --env %s", before, before)
		}
		if _, set := env[name]; !set {
			return journal.Invalidf("--env names %s, which is not set", name)
		}
		for _, provider := range llm.Everywhere(a.scope) {
			if name == provider.Info().KeyVariable {
				return journal.Invalidf("%s is the key of a model provider, and never enters a sandbox: give the job a key of its own under another name", name)
			}
		}
	}
	return nil
}

func realPath(what, path string) (string, error) {
	if !filepath.IsAbs(path) {
		return "", journal.Invalidf("the %s %q is not an absolute path", what, path)
	}
	resolved, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", journal.Invalidf("the %s %s does not exist", what, path)
	} else if err != nil {
		return "", journal.Invalidf("the %s %s cannot be used: %v", what, path, err)
	}
	return resolved, nil
}
