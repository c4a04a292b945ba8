// Package openai speaks streaming Chat Completions, to OpenAI or to any service
// that resembles it. The SDK carries requests and frames events; replies are
// assembled here, because compatible services differ in ways that it misreads.
package openai

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"

	sdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/belay-harness/belay/kernel"
	"github.com/belay-harness/belay/plugins/llm"
)

// Config describes one service.
type Config struct {
	Name             string `yaml:"name"`              // what --provider takes
	Endpoint         string `yaml:"endpoint"`          // the base URL
	Model            string `yaml:"model"`             // for a job that names none
	KeyVariable      string `yaml:"key_variable"`      // the environment variable that holds the key; if there is none, no key is needed
	EndpointVariable string `yaml:"endpoint_variable"` // an environment variable that can name another base URL
	// IdleTimeout is how long the service may send nothing at all. Keep-alives
	// alone hold a request open for six times as long.
	IdleTimeout time.Duration `yaml:"idle_timeout"`
}

// Validate refuses a config that no request could succeed with.
func (c Config) Validate() error {
	switch {
	case c.Name == "":
		return errors.New("name is missing: it is what --provider takes")
	case c.IdleTimeout <= 0:
		return errors.New("idle_timeout must be above zero")
	case c.Endpoint == "":
		return nil
	}
	_, err := parseEndpoint(c.Endpoint)
	return err
}

// Plugin adds one provider. Mount it once for each service.
var Plugin = kernel.Define("llm-openai", Config{Name: "openai", IdleTimeout: 5 * time.Minute}, func(c *kernel.Context, config Config) error {
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, TLSHandshakeTimeout: 30 * time.Second,
		MaxIdleConnsPerHost: 64, IdleConnTimeout: 90 * time.Second,
		// Pings find a connection that died while the machine slept, which every request would otherwise share.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	}
	p := &provider{config: config, client: &http.Client{Transport: transport, CheckRedirect: stayAtOrigin}}
	return errors.Join(
		c.Defer(func() error { transport.CloseIdleConnections(); return nil }),
		llm.Providers.Add(c, config.Name, p),
	)
})

type provider struct {
	config Config
	client *http.Client
}

func (p *provider) Info() llm.Info {
	c := p.config
	return llm.Info{Name: c.Name, Endpoint: c.Endpoint, Model: c.Model, KeyVariable: c.KeyVariable, EndpointVariable: c.EndpointVariable}
}

func (*provider) Encode(req llm.Request) ([]byte, error) { return encodeRequest(req) }

func (p *provider) Stream(ctx context.Context, req llm.Request, delta func(llm.Delta)) (llm.Reply, error) {
	body, err := encodeRequest(req)
	if err != nil {
		return llm.Reply{}, report(ctx, req.Access, failf(llm.Rejected, "cannot be sent this conversation: %v", err))
	}
	watch := newWatchdog(ctx, p.config.IdleTimeout)
	res, err := p.send(watch.ctx, req.Access, http.MethodPost, "chat/completions", body)
	if err != nil {
		defer watch.stop()
		return llm.Reply{}, report(ctx, req.Access, watch.explain(err))
	}
	reply, err := readReply(res, watch, delta)
	if err != nil {
		defer res.Body.Close()
		defer watch.stop()
		return llm.Reply{}, report(ctx, req.Access, watch.explain(err))
	}
	watch.drain(res.Body)
	return reply, nil
}

func (p *provider) Check(ctx context.Context, access llm.Access) error {
	watch := newWatchdog(ctx, min(p.config.IdleTimeout, 20*time.Second))
	defer watch.stop()
	res, err := p.send(watch.ctx, access, http.MethodGet, "models", nil)
	if failure, ok := errors.AsType[*llm.Failure](err); ok && failure.Kind == llm.NoModel {
		// Not every service lists its models. One that is there at all refuses an empty request as malformed.
		res, err = p.send(watch.ctx, access, http.MethodPost, "chat/completions", []byte("{}"))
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
func (p *provider) send(ctx context.Context, access llm.Access, method, path string, body []byte) (*http.Response, error) {
	base, err := parseEndpoint(access.Endpoint)
	if err != nil {
		return nil, failf(llm.Rejected, "cannot be used: %v", err)
	}
	key := strings.TrimSpace(access.Key)
	if strings.ContainsFunc(key, unicode.IsControl) {
		return nil, failf(llm.Auth, "cannot be sent the key, which holds a line break or another control character")
	}
	if base.RawQuery != "" {
		path += "?" + base.RawQuery
	}
	// Not NewClient, which takes keys, an endpoint and headers from the daemon's environment.
	client := sdk.Client{Options: []option.RequestOption{
		option.WithBaseURL(base.String()), option.WithAPIKey(key), option.WithHTTPClient(p.client),
		option.WithMaxRetries(0), option.WithMiddleware(refuseByStatus),
	}}
	var res *http.Response
	if body == nil {
		err = client.Execute(ctx, method, path, nil, &res)
	} else {
		err = client.Execute(ctx, method, path, body, &res)
	}
	return res, err
}

func parseEndpoint(endpoint string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(endpoint))
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("the endpoint must be a URL such as https://api.openai.com/v1")
	}
	return u, nil
}

// stayAtOrigin follows a redirect only if the same request goes to the same origin.
func stayAtOrigin(req *http.Request, via []*http.Request) error {
	first := via[0]
	if len(via) > 5 || req.Method != first.Method || req.URL.Scheme != first.URL.Scheme || req.URL.Host != first.URL.Host {
		return http.ErrUseLastResponse
	}
	return nil
}
