package openai_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/belay-harness/belay/internal/scripted"
	"github.com/belay-harness/belay/internal/testkit"
	"github.com/belay-harness/belay/plugins/llm"
)

func TestAnErrorMeansTheSameWithItsStatusOrInsideA200(t *testing.T) {
	for name, c := range map[string]struct {
		status int
		body   string
		want   llm.FailureKind
	}{
		"OpenAI overflow":    {400, `{"error":{"message":"Your input exceeds the limit.","type":"invalid_request_error","code":"context_length_exceeded"}}`, llm.Overflow},
		"DeepSeek overflow":  {400, `{"error":{"message":"This model's maximum context length is 65536 tokens. However, you requested 70000","code":"invalid_request_error"}}`, llm.Overflow},
		"vLLM overflow":      {400, `{"object":"error","message":"The prompt (length 9000) is longer than the maximum model length of 8192.","type":"BadRequestError","code":400}`, llm.Overflow},
		"llama.cpp overflow": {500, `{"error":{"code":500,"message":"the request exceeds the available context size, try increasing it","type":"exceed_context_size_error"}}`, llm.Overflow},
		"relayed overflow":   {400, `{"error":{"code":400,"message":"Provider returned error","metadata":{"raw":"prompt is too long: 210000 tokens"}}}`, llm.Overflow},
		"too large to wait":  {429, `{"error":{"message":"Request too large for m on tokens per min (TPM)","code":"rate_limit_exceeded"}}`, llm.Overflow},
		"rate limit":         {429, `{"error":{"message":"Rate limit reached: token limit per minute","code":"rate_limit_exceeded"}}`, llm.RateLimit},
		"Gemini rate limit":  {429, `{"error":{"code":429,"message":"You exceeded your current quota","status":"RESOURCE_EXHAUSTED"}}`, llm.RateLimit},
		"spent quota":        {429, `{"error":{"message":"You exceeded your current quota","type":"insufficient_quota"}}`, llm.Quota},
		"no balance":         {402, `{"error":{"message":"Insufficient Balance","code":"invalid_request_error"}}`, llm.Quota},
		"bad key":            {401, `{"error":{"message":"Incorrect API key provided","type":"invalid_request_error","code":"invalid_api_key"}}`, llm.Auth},
		"no model":           {404, `{"error":{"message":"The model m does not exist","code":"model_not_found"}}`, llm.NoModel},
		"DeepSeek no model":  {400, `{"error":{"message":"Model Not Exist","type":"invalid_request_error"}}`, llm.NoModel},
		"overloaded":         {529, `{"error":{"type":"overloaded_error","message":"Overloaded"}}`, llm.Transient},
		"only a string":      {500, `{"error":"upstream died"}`, llm.Transient},
		"moderation":         {403, `{"error":{"code":403,"message":"Your input was flagged"}}`, llm.Rejected},
		"bad request":        {400, `{"error":{"message":"Unknown parameter x","type":"invalid_request_error"}}`, llm.Rejected},
	} {
		t.Run(name, func(t *testing.T) {
			answering(t, scripted.Reply{Status: c.status, Body: c.body}).fails(c.want, fmt.Sprint(c.status))
			started := stream("", `{"content":"a"}`)
			for _, body := range []string{
				c.body, "[" + c.body + "]", started + "data: " + c.body + "\n\n" + stream("stop"), started + "event: error\ndata: " + c.body + "\n\n", "error: " + c.body + "\n\n",
			} {
				answering(t, scripted.Reply{Body: body}).fails(c.want, "")
			}
		})
	}
	inChoice := `data: {"choices":[{"delta":{},"finish_reason":"error","error":{"code":429,"message":"slow down"}}]}` + "\n\n"
	answering(t, scripted.Reply{Body: inChoice}).fails(llm.RateLimit, "slow down")
	answering(t, scripted.Reply{Status: 502, Body: "<html>nginx</html>"}).fails(llm.Transient, "502: Bad Gateway")
}

func TestRetryAfterIsReportedAndNotActedOn(t *testing.T) {
	for _, c := range []struct {
		header http.Header
		want   time.Duration
	}{
		{http.Header{"Retry-After": {"259200"}}, 72 * time.Hour},
		{http.Header{"Retry-After": {"2"}, "Retry-After-Ms": {"1500"}}, 1500 * time.Millisecond},
		{http.Header{"Retry-After": {"Mon, 02 Jan 2006 15:05:00 GMT"}, "Date": {"Mon, 02 Jan 2006 15:04:00 GMT"}}, time.Minute},
		{http.Header{"Retry-After": {"1e30"}}, 366 * 24 * time.Hour},
		{http.Header{"Retry-After": {"-1"}}, 90 * time.Second},
		{http.Header{"Retry-After": {"NaN"}}, 90 * time.Second},
	} {
		var requests atomic.Int32
		failure := serve(t, "", scripted.New(func(scripted.Request) scripted.Reply {
			requests.Add(1)
			return scripted.Reply{Status: 429, Header: c.header, Body: `{"error":{"message":"Please try again in 1m30s."}}`}
		})).fails(llm.RateLimit, "429")
		if failure.RetryAfter != c.want || requests.Load() != 1 {
			t.Errorf("%v: wait %s after %d requests; want %s after one", c.header, failure.RetryAfter, requests.Load(), c.want)
		}
	}
}

func TestAnErrorIsOneShortLineWithoutTheKey(t *testing.T) {
	serve(t, "", endless("", "")).withKey("a\nb").fails(llm.Auth, "line break")
	for _, padding := range []int{0, 570, 1 << 20} {
		body := "\x1b[2J\n" + strings.Repeat("x", padding) + key
		failure := answering(t, scripted.Reply{Status: 401, Body: body}).fails(llm.Auth, "401")
		if strings.Contains(failure.Message, key[:6]) || strings.ContainsAny(failure.Message, "\x1b\n") || len(failure.Message) > 700 {
			t.Errorf("the message is %q", failure.Message)
		}
	}
}

func TestTheKeyFollowsNoRedirectToAnotherOrigin(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	defer other.Close()
	serve(t, "", http.RedirectHandler(other.URL, http.StatusTemporaryRedirect)).fails(llm.Rejected, other.URL)

	mux := http.NewServeMux()
	mux.Handle("/v1/", http.RedirectHandler("/v2/chat/completions", http.StatusPermanentRedirect))
	mux.Handle("/v2/", scripted.New(func(r scripted.Request) scripted.Reply { return scripted.Reply{Text: r.Key} }))
	if got := serve(t, "", mux).reply(); got.Text != key {
		t.Errorf("within the origin, the key became %q", got.Text)
	}
}

func TestAnEndpointThatCannotBeUsedSaysSo(t *testing.T) {
	mount(t, "", "models/v1").fails(llm.Rejected, "must be a URL")
	serve(t, "", http.NotFoundHandler()).fails(llm.NoModel, "ends in /v1")
	serve(t, "", http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })).fails(llm.Transient, "could not be reached")
}

func TestCheckTriesTheEndpointAndTheKey(t *testing.T) {
	statuses := func(models, completions int) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.WriteHeader(map[string]int{"/v1/models": models, "/v1/chat/completions": completions}[r.URL.Path])
		}
	}
	for _, handler := range []http.Handler{scripted.New(nil), statuses(404, 400)} {
		c := serve(t, "", handler)
		testkit.Check(t, c.Check(t.Context(), c.Access))
	}
	for want, handler := range map[llm.FailureKind]http.Handler{llm.Auth: statuses(401, 401), llm.NoModel: statuses(404, 404)} {
		c := serve(t, "", handler)
		if failure, ok := errors.AsType[*llm.Failure](c.Check(t.Context(), c.Access)); !ok || failure.Kind != want {
			t.Errorf("got %v, want %s", failure, want)
		}
	}
}
