// Package git runs git on the host, in such a way that it never prompts.
package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Git is git in a directory, with an environment.
type Git struct {
	Dir   string
	Env   []string
	Stdin io.Reader
}

// Plain returns a git that reads no config but the repository's.
func Plain(dir string) Git {
	return Git{Dir: dir, Env: []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull}}
}

// locating are the variables that would point git at another repository, as they are set within a hook.
var locating = []string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_NAMESPACE"}

// User returns a git with the config and credentials of a user's environment.
func User(dir string, environ []string) Git {
	return Git{Dir: dir, Env: slices.DeleteFunc(slices.Clone(environ), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(locating, name)
	})}
}

// With adds variables.
func (g Git) With(variables ...string) Git {
	g.Env = slices.Concat(g.Env, variables)
	return g
}

// Output runs a command. An error holds what git said, and none of the arguments.
func (g Git) Output(ctx context.Context, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = g.Dir, g.Stdin, &stderr
	cmd.Env = g.With("GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "SSH_ASKPASS_REQUIRE=never", "GCM_INTERACTIVE=never", "GIT_DEFAULT_REF_FORMAT=files").Env
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // so that ssh has no terminal to ask on
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second // a credential cache or an ssh master may keep the pipes open
	output, err := cmd.Output()
	switch said := strings.Join(strings.Fields(stderr.String()), " "); {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return output, nil
	case errors.Is(err, exec.ErrNotFound):
		return nil, errors.New("git is not on the PATH: install it, and run `belay stop` so that the daemon finds it too")
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case said != "":
		return nil, fmt.Errorf("git: %.1000s", said)
	}
	return nil, fmt.Errorf("git: %w", err)
}

// Line runs a command, and returns what it prints without the final newline.
func (g Git) Line(ctx context.Context, args ...string) (string, error) {
	output, err := g.Output(ctx, args...)
	return strings.TrimSuffix(string(output), "\n"), err
}

// Run runs commands in order, until one fails.
func (g Git) Run(ctx context.Context, commands ...[]string) error {
	for _, args := range commands {
		if _, err := g.Output(ctx, args...); err != nil {
			return err
		}
	}
	return nil
}

// Over HTTP, a user's name with no password is often a token.
var httpUser, password = regexp.MustCompile(`(?i)(https?://)[^/]*@`), regexp.MustCompile(`(://[^/:@]*):[^/]*@`)

// WithoutSecrets takes the credentials out of any URLs in a text.
func WithoutSecrets(text string) string {
	return password.ReplaceAllString(httpUser.ReplaceAllString(text, "$1"), "$1@")
}

var id = regexp.MustCompile(`^[0-9a-f]{40,64}$`)

// IsID reports whether a text is an object's id, and so cannot be taken for an option.
func IsID(text string) bool { return id.MatchString(text) }

// Init is the command that makes an empty repository, with no hooks, that can hold a commit.
func Init(commit string) []string {
	format := "sha1"
	if len(commit) == 64 {
		format = "sha256"
	}
	return []string{"init", "--quiet", "--template=", "--object-format=" + format}
}
