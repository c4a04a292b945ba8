// Package openai speaks streaming Chat Completions, to OpenAI or to any service
// that resembles it. The SDK carries requests and frames events; replies are
// assembled here, because compatible services differ in ways that it misreads.
package openai

import (
	"context"
	"fmt"
	"net/http"

	sdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/belay-harness/belay/kernel"
	"github.com/belay-harness/belay/plugins/llm/wire"
)

// Config describes one service.
type Config struct {
	wire.Service `yaml:",inline"`
	// Dialect, deepseek or gemini, adds what that service demands of a reply that another model wrote.
	Dialect string `yaml:"dialect"`
}

// The dialects.
const (
	deepseek = "deepseek"
	gemini   = "gemini"
)

// Validate refuses a config that no request could succeed with.
func (c Config) Validate() error {
	if c.Dialect != "" && c.Dialect != deepseek && c.Dialect != gemini {
		return fmt.Errorf("unknown dialect %q: choose deepseek or gemini, or leave it out", c.Dialect)
	}
	return c.Service.Validate()
}

// Plugin adds one provider. Mount it once for each service.
var Plugin = kernel.Define("llm-openai", Config{Service: wire.Defaults("openai")}, func(c *kernel.Context, config Config) error {
	return wire.Add(c, config.Service, wire.Protocol{
		Path: "chat/completions", Send: Send, Encode: config.encode,
		Assemble: func(draft *wire.Draft) wire.Assembler { return &assembler{Draft: draft} },
	})
})

// Send makes a request with OpenAI's SDK.
func Send(ctx context.Context, r wire.Request) (res *http.Response, err error) {
	// Not NewClient, which takes keys, an endpoint and headers from the daemon's environment.
	client := sdk.Client{Options: []option.RequestOption{
		option.WithBaseURL(r.Base.String()), option.WithAPIKey(r.Key), option.WithHTTPClient(r.Client),
		option.WithMaxRetries(0), option.WithMiddleware(r.Carry),
	}}
	if r.Body == nil {
		err = client.Get(ctx, r.Path, nil, &res)
	} else {
		err = client.Post(ctx, r.Path, []byte{}, &res)
	}
	return res, err
}
