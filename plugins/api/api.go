// Package api serves the HTTP API that package client speaks, on the home's Unix socket.
//
// An input is acknowledged once it is in the log. The outbox takes it from there to Temporal.
package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/belay-harness/belay/client"
	"github.com/belay-harness/belay/kernel"
	"github.com/belay-harness/belay/plugins/credentials"
	"github.com/belay-harness/belay/plugins/host"
	"github.com/belay-harness/belay/plugins/journal"
	"github.com/belay-harness/belay/plugins/relay"
	"github.com/belay-harness/belay/plugins/store"
	"github.com/belay-harness/belay/session"
)

// Routes holds the handlers that other plugins add. The one named NAME takes POST /v1/NAME.
var Routes = kernel.NewRegistry[http.Handler]("route")

// Plugin serves the API.
var Plugin = kernel.Define("api", kernel.NoConfig{}, func(c *kernel.Context, _ kernel.NoConfig) error {
	a := &api{
		scope: c.Scope(), host: host.Key.Use(c), store: store.Key.Use(c), journal: journal.Key.Use(c),
		credentials: credentials.Key.Use(c), temporal: relay.TemporalKey.Use(c), door: door{last: time.Now()},
	}
	socket := a.host.Home.Socket()
	if err := os.Remove(socket); err != nil && !errors.Is(err, fs.ErrNotExist) { // a dead daemon's
		return err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: a.door.guard(a.routes()), ReadHeaderTimeout: time.Minute}
	return errors.Join(
		c.Go(func(ctx context.Context) {
			defer listener.Close()
			defer context.AfterFunc(ctx, func() { server.Close() })()
			select {
			case <-a.host.Ready:
				_ = server.Serve(listener) // it ends only by being closed
			case <-ctx.Done():
			}
		}),
		c.Go(a.exitWhenIdle), SubmitterKey.Provide(c, a),
		host.Stopping.On(c, func(context.Context, struct{}) error { return server.Close() }),
	)
}, host.Key, store.Key, journal.Key, credentials.Key, relay.TemporalKey).Fixed("it holds the socket")

type api struct {
	scope       *kernel.Scope
	host        *host.Host
	store       store.Store
	journal     *journal.Journal
	credentials credentials.Credentials
	temporal    *relay.Temporal
	door        door
	submitting  singleflight.Group
}

func (a *api) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /v1/daemon", Handle(a.daemon))
	mux.Handle("POST /v1/daemon/stop", Handle(a.stop))
	mux.Handle("GET /v1/plugins", Handle(a.plugins))
	mux.Handle("POST /v1/login", Handle(a.login))
	mux.Handle("POST /v1/doctor", Handle(a.doctor))
	mux.Handle("POST /v1/jobs", Handle(a.submit))
	mux.Handle("POST /v1/fork", Handle(a.fork))
	mux.Handle("GET /v1/jobs", Handle(a.list))
	mux.Handle("GET /v1/jobs/{job}", Handle(a.show))
	mux.HandleFunc("GET /v1/jobs/{job}/events", a.follow)
	mux.Handle("GET /v1/jobs/{job}/requests/{step}", Handle(a.request))
	mux.Handle("POST /v1/jobs/{job}/remove", Handle(a.remove))
	mux.Handle("POST /v1/jobs/{job}/messages", Handle(a.send))
	mux.Handle("POST /v1/jobs/{job}/decisions", Handle(a.decide))
	mux.Handle("POST /v1/jobs/{job}/cancel", Handle(a.cancel))
	mux.Handle("POST /v1/jobs/{job}/pause", Handle(a.pause))
	mux.Handle("POST /v1/jobs/{job}/resume", Handle(a.resume))
	mux.HandleFunc("POST /v1/{route}", func(w http.ResponseWriter, r *http.Request) {
		if handler, found := Routes.Find(a.scope, r.PathValue("route")); found {
			handler.ServeHTTP(w, r)
			return
		}
		refuse(w, &client.Error{Code: client.Invalid, Message: "no plugin of the daemon's profile serves " + r.PathValue("route")})
	})
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		refuse(w, &client.Error{Code: client.Invalid, Message: "the daemon does not serve " + r.Method + " " + r.URL.Path})
	})
	return mux
}

// maxBody leaves room for the longest text, with every byte escaped.
const maxBody = 6*client.MaxText + 1<<20

// Handle makes a handler of a function from a request's JSON body, if it is a POST, to the response's.
func Handle[In, Out any](serve func(*http.Request, In) (Out, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var in In
		if r.Method == http.MethodPost {
			body := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody))
			body.DisallowUnknownFields() // a setting that this daemon does not know must not be dropped
			if err := body.Decode(&in); err != nil {
				refuse(w, journal.Invalidf("the request cannot be read: %v", err))
				return
			}
		}
		var out Out
		if err := kernel.Contain(func() (err error) { out, err = serve(r, in); return err }); err != nil {
			refuse(w, err)
			return
		}
		respond(w, http.StatusOK, out)
	})
}

func respond[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // a client that has gone will ask again
}

var statuses = map[client.Code]int{
	client.Invalid: http.StatusBadRequest, client.NotFound: http.StatusNotFound,
	client.Conflict: http.StatusConflict, client.Failed: http.StatusInternalServerError,
}

func refuse(w http.ResponseWriter, err error) {
	refusal := classify(err)
	respond(w, statuses[refusal.Code], refusal)
}

func classify(err error) *client.Error {
	refusal := &client.Error{Code: client.Failed, Message: err.Error()}
	if known, ok := errors.AsType[*client.Error](err); ok {
		refusal = known
	} else if _, ok := errors.AsType[*journal.InputError](err); ok {
		refusal.Code = client.Invalid
	} else if decision, ok := errors.AsType[*session.DecisionError](err); ok {
		refusal.Code, refusal.Message = client.Conflict, decision.Reason
	}
	return refusal
}

// Conflictf makes the error for a job that is not in a state for what was asked.
func Conflictf(format string, args ...any) error { return errorf(client.Conflict, format, args...) }

func errorf(code client.Code, format string, args ...any) error {
	return &client.Error{Code: code, Message: fmt.Sprintf(format, args...)}
}
