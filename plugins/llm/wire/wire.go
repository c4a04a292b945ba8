// Package wire is what model providers share, whatever their protocol: the
// connection, its deadlines, the limits on a reply, and the meaning of a failure.
package wire

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/belay-harness/belay/internal/weburl"
	"github.com/belay-harness/belay/kernel"
	"github.com/belay-harness/belay/plugins/llm"
)

// Service is the part of a provider's config that every protocol has.
type Service struct {
	Name             string `yaml:"name"`              // what --provider takes
	Endpoint         string `yaml:"endpoint"`          // the base URL
	Model            string `yaml:"model"`             // for a job that names none
	KeyVariable      string `yaml:"key_variable"`      // the environment variable that holds the key; if there is none, no key is needed
	EndpointVariable string `yaml:"endpoint_variable"` // an environment variable that can name another base URL
	Local            bool   `yaml:"local"`             // it works without a key, and only a job that names it gets it
	// IdleTimeout is how long the service may send nothing at all. Keep-alives
	// alone hold a request open for six times as long.
	IdleTimeout time.Duration `yaml:"idle_timeout"`
}

// Defaults is a service of which only the name is given.
func Defaults(name string) Service { return Service{Name: name, IdleTimeout: 5 * time.Minute} }

// Validate refuses a config that no request could succeed with.
func (s Service) Validate() error {
	switch {
	case s.Name == "":
		return errors.New("name is missing: it is what --provider takes")
	case s.IdleTimeout <= 0:
		return errors.New("idle_timeout must be above zero")
	case s.Endpoint == "":
		return nil
	}
	_, err := parseEndpoint(s.Endpoint)
	return err
}

// Protocol is what differs between one API and another.
type Protocol struct {
	Path string // of a request for a reply, from the endpoint
	// Encode makes a request's body, in pieces, so that no step copies the whole conversation.
	// It may add to the origin that the reply will have.
	Encode func(llm.Request, *Origin) (net.Buffers, error)
	// Send makes one request, through [Request.Carry].
	Send     func(context.Context, Request) (*http.Response, error)
	Assemble func(*Draft) Assembler
}

// Request is one for an SDK to make: a POST if it has a body, and otherwise a GET.
type Request struct {
	Client    *http.Client
	Base      *url.URL
	Path, Key string
	Body      net.Buffers
}

// Carry is an SDK's middleware. It supplies the body, which an SDK takes only in one piece or of no stated length.
func (r Request) Carry(req *http.Request, next func(*http.Request) (*http.Response, error)) (*http.Response, error) {
	if r.Body != nil {
		req.ContentLength = 0
		for _, piece := range r.Body {
			req.ContentLength += int64(len(piece))
		}
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(new(slices.Clone(r.Body))), nil }
		req.Body, _ = req.GetBody()
	}
	return refuseByStatus(next(req))
}

// Add offers a service as a provider, for as long as the plugin runs.
func Add(c *kernel.Context, service Service, protocol Protocol) error {
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, TLSHandshakeTimeout: 30 * time.Second,
		MaxIdleConnsPerHost: 64, IdleConnTimeout: 90 * time.Second,
		// Pings find a connection that died while the machine slept, which every request would otherwise share.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	}
	p := &provider{service, protocol, &http.Client{Transport: transport, CheckRedirect: weburl.StayAtOrigin}}
	return errors.Join(
		c.Defer(func() error { transport.CloseIdleConnections(); return nil }),
		llm.Providers.Add(c, service.Name, p),
	)
}

type provider struct {
	service  Service
	protocol Protocol
	client   *http.Client
}

func (p *provider) Info() llm.Info {
	s := p.service
	return llm.Info{Name: s.Name, Endpoint: s.Endpoint, Model: s.Model, KeyVariable: s.KeyVariable, EndpointVariable: s.EndpointVariable, Local: s.Local}
}

func (p *provider) origin(req llm.Request) Origin {
	return Origin{Provider: p.service.Name, Model: req.Model}
}

func (p *provider) Encode(req llm.Request) ([]byte, error) {
	body, err := p.protocol.Encode(req, new(p.origin(req)))
	return bytes.Join(body, nil), err
}

func (p *provider) Stream(ctx context.Context, req llm.Request, delta func(llm.Delta)) (llm.Reply, error) {
	by := p.origin(req)
	body, err := p.protocol.Encode(req, &by)
	if err != nil {
		return llm.Reply{}, report(ctx, req.Access, Failf(llm.Rejected, "cannot be sent this conversation: %v", err))
	}
	watch := newWatchdog(ctx, p.service.IdleTimeout)
	res, err := p.send(watch.ctx, req.Access, p.protocol.Path, body)
	if err != nil {
		defer watch.stop()
		return llm.Reply{}, report(ctx, req.Access, watch.explain(err))
	}
	draft := &Draft{By: by, emit: delta}
	reply, err := readReply(res, watch, draft, p.protocol.Assemble(draft))
	if err != nil {
		defer res.Body.Close()
		defer watch.stop()
		return llm.Reply{}, report(ctx, req.Access, watch.explain(err))
	}
	watch.drain(res.Body)
	return reply, nil
}

func (p *provider) Check(ctx context.Context, access llm.Access) error {
	watch := newWatchdog(ctx, min(p.service.IdleTimeout, 20*time.Second))
	defer watch.stop()
	res, err := p.send(watch.ctx, access, "models", nil)
	if failure, ok := errors.AsType[*llm.Failure](err); ok && failure.Kind == llm.NoModel {
		// Not every service lists its models. One that is there at all refuses an empty request as malformed.
		res, err = p.send(watch.ctx, access, p.protocol.Path, net.Buffers{[]byte("{}")})
		if failure, ok := errors.AsType[*llm.Failure](err); ok && failure.Kind == llm.Rejected {
			return nil
		}
	}
	if err != nil {
		return report(ctx, access, watch.explain(err))
	}
	defer res.Body.Close()
	if strings.HasPrefix(res.Header.Get("Content-Type"), "text/html") {
		return report(ctx, access, errWebPage)
	}
	return nil
}

// send makes one request, and returns its response only if the status is a success.
func (p *provider) send(ctx context.Context, access llm.Access, path string, body net.Buffers) (*http.Response, error) {
	base, err := parseEndpoint(access.Endpoint)
	if err != nil {
		return nil, Failf(llm.Rejected, "cannot be used: %v", err)
	}
	key := strings.TrimSpace(access.Key)
	if strings.ContainsFunc(key, unicode.IsControl) {
		return nil, Failf(llm.Auth, "cannot be sent the key, which holds a line break or another control character")
	}
	if base.RawQuery != "" {
		path += "?" + base.RawQuery
	}
	return p.protocol.Send(ctx, Request{Client: p.client, Base: base, Path: path, Key: key, Body: body})
}

func parseEndpoint(endpoint string) (*url.URL, error) {
	u, ok := weburl.Parse(strings.TrimSpace(endpoint))
	if !ok {
		return nil, errors.New("the endpoint must be a URL such as https://api.openai.com/v1")
	}
	return u, nil
}
