package docker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/docker/docker/client"

	"github.com/belay-harness/belay/plugins/journal"
	"github.com/belay-harness/belay/session"
)

const (
	pingWithin  = 5 * time.Second
	replyWithin = 2 * time.Minute // for anything but a pull
	retryAfter  = 5 * time.Second
)

// engine is one Docker engine.
type engine struct {
	*client.Client
	host string

	mu   sync.Mutex
	user string // the owner, as the engine's containers know them; empty until asked
}

// defaultHost is the first socket that exists of those at which engines listen by default.
func defaultHost(userHome string) string {
	sockets := []string{"/var/run/docker.sock", fmt.Sprintf("/run/user/%d/docker.sock", os.Geteuid())}
	for _, dir := range []string{".docker/run", ".docker/desktop", ".colima/default", ".orbstack/run", ".rd"} {
		sockets = append(sockets, filepath.Join(userHome, dir, "docker.sock"))
	}
	for _, socket := range sockets {
		if _, err := os.Stat(socket); err == nil && filepath.IsAbs(socket) {
			return "unix://" + socket
		}
	}
	return "unix://" + sockets[0]
}

func (p *provider) engine(s session.Settings) (*engine, error) {
	host := s.DockerHost
	if host == "" {
		host = defaultHost(s.UserHome)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if e := p.engines[host]; e != nil {
		return e, nil
	}
	if !strings.HasPrefix(host, "unix://") && !strings.HasPrefix(host, "tcp://") {
		return nil, journal.Invalidf("DOCKER_HOST is %s: use unix:// or tcp://, and an engine that shares this machine's files", host)
	}
	api, err := client.NewClientWithOpts(client.WithHost(host), client.WithAPIVersionNegotiation())
	if err != nil {
		return nil, journal.Invalidf("DOCKER_HOST is %s: %v", host, err)
	}
	p.engines[host] = &engine{Client: api, host: host}
	return p.engines[host], nil
}

func (p *provider) close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	var errs []error
	for _, e := range p.engines {
		errs = append(errs, e.Close())
	}
	return errors.Join(errs...)
}

// reachable says in one line why the engine does not answer, if it does not.
func (e *engine) reachable(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, pingWithin)
	defer cancel()
	_, err := e.Ping(ctx)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, os.ErrPermission):
		return fmt.Errorf("this user may not use the Docker engine at %s: join the docker group, or set DOCKER_HOST", e.host)
	}
	return fmt.Errorf("cannot reach a Docker engine at %s: start Docker, or set DOCKER_HOST", e.host)
}

// explain turns a failure into a pause if the engine has been lost.
func (e *engine) explain(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil {
		return err
	}
	lost := e.reachable(ctx)
	if lost == nil && (client.IsErrConnectionFailed(err) || errors.Is(err, context.DeadlineExceeded)) {
		lost = fmt.Errorf("the Docker engine at %s did not answer a request", e.host)
	}
	if lost == nil {
		return err
	}
	return &session.Paused{Cause: session.NoSandbox, Reason: lost.Error(), Until: time.Now().Add(retryAfter)}
}

// with runs some requests to a job's engine, and gives them a deadline.
func (p *provider) with(ctx context.Context, s session.Settings, requests func(context.Context, *engine) error) error {
	e, err := p.engine(s)
	if err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, replyWithin)
	defer cancel()
	return e.explain(ctx, requests(limited, e))
}

// owner is the user that a container must run as for its files to be this user's.
func (e *engine) owner(ctx context.Context) (string, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.user != "" {
		return e.user, nil
	}
	user := fmt.Sprintf("%d:%d", os.Geteuid(), os.Getegid())
	if os.Geteuid() != 0 {
		info, err := e.Info(ctx)
		if err != nil {
			return "", err
		}
		if slices.Contains(info.SecurityOptions, "name=rootless") {
			user = "0:0" // which such an engine maps to the user who runs it
		}
	}
	e.user = user
	return user, nil
}
