package shell_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay-harness/belay/internal/testkit"
	"github.com/belay-harness/belay/plugins/doctor"
	"github.com/belay-harness/belay/plugins/journal"
	"github.com/belay-harness/belay/plugins/prompt"
	"github.com/belay-harness/belay/plugins/shell"
	"github.com/belay-harness/belay/plugins/shell/docker"
	"github.com/belay-harness/belay/plugins/shell/none"
	"github.com/belay-harness/belay/plugins/shell/osbox"
	"github.com/belay-harness/belay/session"
)

// worker has every provider, with a script in place of the system's sandbox program. An empty one is not installed.
func worker(t *testing.T, script string) *testkit.Worker {
	t.Helper()
	program := filepath.Join(t.TempDir(), "program")
	if script != "" {
		testkit.Check(t, os.WriteFile(program, []byte("#!/bin/sh\n"+script), 0o700))
	}
	return testkit.Start(t, testkit.Row(t, shell.Keeper, ""), testkit.Row(t, shell.Plugin, "image: usual"), testkit.Row(t, none.Plugin, ""),
		testkit.Row(t, docker.Plugin, ""), testkit.Row(t, osbox.Plugin, "program: "+program))
}

func TestAdmission(t *testing.T) {
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "OK") }))
	defer engine.Close()
	up, down := "tcp://"+engine.Listener.Addr().(*net.TCPAddr).String(), "unix:///"+filepath.Base(t.TempDir())+"/no.sock"
	const works, broken = "exit 0", "echo 'no permission to' >&2; echo 'make a namespace' >&2; exit 1"
	userHome := testkit.Dir(t)
	for _, c := range []struct {
		name, program string
		settings      session.Settings
		want          string // "SANDBOX IMAGE", or the kind of error and a part of it
	}{
		{"auto prefers the system's", works, session.Settings{DockerHost: up}, "os "},
		{"auto with an image", works, session.Settings{Sandbox: "auto", Image: "mine", DockerHost: up}, "docker mine"},
		{"auto without the system's", "", session.Settings{DockerHost: up}, "docker usual"},
		{"auto does not step down from a broken one", broken, session.Settings{DockerHost: up}, "error: (no permission to make a namespace)"},
		{"auto never means none", "", session.Settings{DockerHost: down}, "error: there is no sandbox to use"},
		{"none", "", session.Settings{Sandbox: "none"}, "none "},
		{"no engine", works, session.Settings{Sandbox: "docker", DockerHost: down}, "error: start Docker"},
		{"not installed", "", session.Settings{Sandbox: "os"}, "error: not installed"},
		{"an engine elsewhere", works, session.Settings{Sandbox: "docker", DockerHost: "ssh://x.invalid"}, "invalid: DOCKER_HOST"},
		{"unknown", works, session.Settings{Sandbox: "jail"}, "invalid: docker, os, none, auto"},
		{"an image without Docker", works, session.Settings{Sandbox: "os", Image: "mine"}, "invalid: --image"},
		{"a hidden workspace", works, session.Settings{Workspace: userHome + "/.ssh/x"}, "invalid: hidden"},
		{"a hidden mount", works, session.Settings{Mounts: []string{userHome + "/.aws"}}, "invalid: hidden"},
		{"everything", works, session.Settings{Workspace: "/"}, "invalid: whole of /"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.settings.UserHome = userHome; c.settings.Workspace == "" {
				c.settings.Workspace = testkit.Dir(t)
			}
			settings, err := worker(t, c.program).Admit(c.settings)
			got := settings.Sandbox + " " + settings.Image
			if _, invalid := errors.AsType[*journal.InputError](err); invalid {
				got = fmt.Sprint("invalid: ", err)
			} else if err != nil {
				got = fmt.Sprint("error: ", err)
			}
			kind, part, _ := strings.Cut(c.want, " ")
			if !strings.HasPrefix(got, kind+" ") || !strings.Contains(got, part) || strings.Contains(got, "\n") {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestTheDoctorChecksTheSandboxThatAJobWouldGet(t *testing.T) {
	for script, want := range map[string]string{"exit 0": "os works", "exit 1": "--sandbox docker"} {
		check, _ := doctor.Checks.Find(worker(t, script).Tree.Root(), "sandbox")
		if found, err := check.Run(t.Context(), journal.Submission{}); !strings.Contains(fmt.Sprint(found, err), want) {
			t.Errorf("got %q and %v, want %q", found, err, want)
		}
	}
}

func TestThePromptSaysWhatTheSandboxAllows(t *testing.T) {
	w := worker(t, "exit 0")
	for mode, offline := range map[session.Mode]bool{session.WorkspaceWrite: true, session.FullAccess: false} {
		if text := prompt.System(w.Submit(session.Settings{Mode: mode})); strings.Contains(text, "no network") != offline || !strings.Contains(text, ".mcp.json") {
			t.Errorf("in %s: %s", mode, text)
		}
	}
}
