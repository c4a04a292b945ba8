package wire

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/belay-harness/belay/plugins/llm"
)

const (
	maxErrorBody  = 64 << 10
	maxMessage    = 600 // characters
	maxRetryAfter = 366 * 24 * time.Hour
)

// Failf makes a failure whose message completes a sentence about the service. The provider begins it.
func Failf(kind llm.FailureKind, format string, args ...any) *llm.Failure {
	return &llm.Failure{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// report turns any error into one that may leave this package: one line, without the key.
func report(ctx context.Context, access llm.Access, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	failure, ok := errors.AsType[*llm.Failure](err)
	if unreached, before := errors.AsType[*url.Error](err); !ok && before {
		failure = Failf(llm.Transient, "could not be reached: %v", unreached.Err)
	} else if !ok {
		failure = Failf(llm.Transient, "broke off its reply: %v", err)
	}
	service := "the provider"
	if u, err := parseEndpoint(access.Endpoint); err == nil {
		service = u.Host
	}
	message := failure.Message
	if key := strings.TrimSpace(access.Key); len(key) >= 4 { // anything shorter is a placeholder, and part of many words
		message = strings.NewReplacer(key, "[key]", url.QueryEscape(key), "[key]").Replace(message)
	}
	words := strings.FieldsFunc(fmt.Sprintf("%.*s", maxMessage, message), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	message = strings.ToValidUTF8(service+" "+strings.Join(words, " "), "\uFFFD")
	return &llm.Failure{Kind: failure.Kind, Message: message, RetryAfter: failure.RetryAfter, Usage: failure.Usage}
}

// refuseByStatus takes unsuccessful responses from the SDK, which would read a body of any size.
func refuseByStatus(res *http.Response, err error) (*http.Response, error) {
	if err != nil || res.StatusCode < http.StatusMultipleChoices {
		return res, err
	}
	defer res.Body.Close()
	if res.StatusCode < http.StatusBadRequest {
		return nil, Failf(llm.Rejected, "redirects to %q, where the key is not sent; if you trust that address, make it the endpoint", res.Header.Get("Location"))
	}
	body, _ := io.ReadAll(io.LimitReader(res.Body, maxErrorBody)) // the status says enough if the body breaks off
	failure := Classify(res.StatusCode, body)
	failure.RetryAfter = cmp.Or(retryAfter(res.Header), failure.RetryAfter)
	return nil, failure
}

// complaint is what can be learnt from an error's body, however a service nests it.
type complaint struct {
	status  int
	message string
	codes   string
}

func (c *complaint) read(data []byte, depth int) {
	var body struct {
		Error, Detail      json.RawMessage
		Message, Msg       Loose
		Type, Code, Status Loose
		StatusCode         Loose `json:"status_code"`
		Metadata           struct{ Raw Loose }
	}
	var list []json.RawMessage
	switch {
	case depth > 3, json.Unmarshal(data, &c.message) == nil:
	case json.Unmarshal(data, &list) == nil && len(list) > 0:
		c.read(list[0], depth+1)
	case json.Unmarshal(data, &body) == nil:
		for _, code := range []Loose{body.Type, body.Code, body.Status, body.StatusCode} {
			if n, err := strconv.Atoi(string(code)); err == nil && n >= 400 && n < 600 {
				c.status = n
			}
			c.codes += " " + string(code)
		}
		for _, inner := range []json.RawMessage{body.Detail, body.Error} {
			if !Blank(inner) {
				c.read(inner, depth+1)
			}
		}
		if message := cmp.Or(body.Message, body.Msg); message != "" {
			c.message = strings.TrimSpace(string(message + " " + body.Metadata.Raw))
		}
	}
}

// The words in which services say what a status does not.
var (
	overflowWords = anyOf(`context[ _](length|window|size|limit)`, `maximum (model|prompt|input) length`, `max_model_len`,
		`(prompt|input|request|messages?) (is |are )?too (long|large)`, `request_too_large`, `token limit`, `reduce the length`,
		`exceeds? the maximum (number of tokens|allowed (input )?(length|tokens))`, `range of input length`, `too many (input )?tokens`)
	quotaWords = anyOf(`insufficient[ _](quota|balance|credits?|funds)`, `exceeded_current_quota`, `billing_(hard_limit|not_active)`,
		`credit balance`, `billing_error`, `specified (workspace )?api usage limits`, `out of credits`, `used all available credits`, `spending limit`, `budget (has been )?exceeded`, `arrearage`)
	spentWords = anyOf(`exceeded your current quota`)
	rateWords  = anyOf(`rate[ _-]?limit`, `too[ _]many[ _]requests`, `resource_exhausted`, `throttl`)
	authWords  = anyOf(`(invalid|incorrect|missing)[ _](x-)?api[ _-]?key`, `api[ _]key.{0,20}(not valid|invalid|expired)`, `valid api key`,
		`authentication`, `unauthenticated`, `unauthorized`, `permission_(error|denied)`)
	modelWords = anyOf(`model_(not_found|decommissioned)`, `(unknown|invalid|no such)[ _]model`, `not a valid model`,
		`model\b.{0,120}\b(not exist|not found)`, `supported api model names`, `not_found_error +model:`)
	filterWords  = anyOf(`content[ _](filter|policy|management)`, `flagged`, `moderation`)
	invalidWords = anyOf(`invalid_(request|argument|prompt)`, `bad_?request`)
	flukeWords   = anyOf(`tool_use_failed`, `output_parse_failed`) // the model's own slip, which it may not make again
	retryWords   = anyOf(`(?:try again|retry) (?:in|after) ((?:[0-9.]+(?:ms|h|m|s))+)`)
)

func anyOf(patterns ...string) *regexp.Regexp { return regexp.MustCompile(strings.Join(patterns, "|")) }

// Classify reads an error. Its status is 0 if it came inside a successful response.
func Classify(status int, body []byte) *llm.Failure {
	body = bytes.TrimSpace(body[:min(len(body), maxErrorBody)])
	var c complaint
	c.read(body, 0)
	if c.message == "" && !bytes.HasPrefix(body, []byte("<")) {
		c.message = string(body)
	}
	status = cmp.Or(status, c.status)
	words := strings.ToLower(c.codes + " " + c.message)
	failure := Failf(kindOf(status, words), "reported an error: %s", c.message)
	if status != 0 {
		failure.Message = fmt.Sprintf("answered %d: %s", status, cmp.Or(c.message, http.StatusText(status)))
	}
	if status == http.StatusNotFound && !modelWords.MatchString(words) {
		failure.Message += "; check the model's name and the endpoint, which usually ends in /v1"
	}
	if hint := retryWords.FindStringSubmatch(words); hint != nil {
		wait, _ := time.ParseDuration(hint[1])
		failure.RetryAfter = min(wait, maxRetryAfter)
	}
	return failure
}

func kindOf(status int, words string) llm.FailureKind {
	limited := status == http.StatusTooManyRequests || status == 0 && rateWords.MatchString(words)
	switch {
	case status == http.StatusPaymentRequired, quotaWords.MatchString(words),
		spentWords.MatchString(words) && !strings.Contains(words, "resource_exhausted"): // Gemini says so of a limit per minute
		return llm.Quota
	case limited && !strings.Contains(words, "request too large"): // no wait makes that one fit
		return llm.RateLimit
	case status == http.StatusUnauthorized:
		return llm.Auth
	case status == http.StatusRequestEntityTooLarge, overflowWords.MatchString(words):
		return llm.Overflow
	case status >= 500 && status != http.StatusNotImplemented, flukeWords.MatchString(words),
		status == http.StatusRequestTimeout, status == http.StatusConflict, status == http.StatusTooEarly, status == 498, status == 499:
		return llm.Transient
	case status == http.StatusNotFound, status == http.StatusMethodNotAllowed, modelWords.MatchString(words):
		return llm.NoModel
	case filterWords.MatchString(words):
		return llm.Rejected
	case status == http.StatusForbidden, status == http.StatusProxyAuthRequired, authWords.MatchString(words):
		return llm.Auth
	case status == 0 && !invalidWords.MatchString(words):
		return llm.Transient
	}
	return llm.Rejected
}

// retryAfter returns the wait that a response asks for, or 0.
func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	seconds, err := strconv.ParseFloat(value, 64)
	if ms, msErr := strconv.ParseFloat(header.Get("Retry-After-Ms"), 64); msErr == nil {
		seconds = ms / 1000
	} else if at, dateErr := http.ParseTime(value); err != nil && dateErr == nil {
		now, err := http.ParseTime(header.Get("Date")) // by the service's clock, in case ours is wrong
		if err != nil {
			now = time.Now()
		}
		seconds = at.Sub(now).Seconds()
	}
	if seconds > 0 {
		return time.Duration(min(seconds, maxRetryAfter.Seconds()) * float64(time.Second))
	}
	return 0
}
