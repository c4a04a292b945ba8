package scripted_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/belay-harness/belay/internal/scripted"
)

func TestOnlyWhatAStrictProviderTakesReachesTheScript(t *testing.T) {
	const user = `{"role":"user","content":"hi"}`
	call := func(id, name, arguments string) string {
		return fmt.Sprintf(`{"id":%q,"function":{"name":%q,"arguments":%q}}`, id, name, arguments)
	}
	calls := func(list ...string) string {
		return `{"role":"assistant","tool_calls":[` + strings.Join(list, ",") + `]}`
	}
	result := func(id string) string { return fmt.Sprintf(`{"role":"tool","tool_call_id":%q,"content":""}`, id) }
	a, b := call("a", "read", "{}"), call("b", "read", "{}")

	for name, c := range map[string]struct {
		messages  []string
		violation string
	}{
		"a whole exchange":     {[]string{calls(a, b), result("a"), result("b"), user}, ""},
		"a missing result":     {[]string{calls(a, b), result("a")}, `"b" has no result`},
		"results out of order": {[]string{calls(a, b), result("b"), result("a")}, `"a" must come here`},
		"a message in between": {[]string{calls(a), user, result("a")}, `"a" must come here`},
		"a second result":      {[]string{calls(a), result("a"), result("a")}, "answers no call"},
		"a repeated id":        {[]string{calls(a), result("a"), calls(a), result("a")}, "blank or repeated"},
		"a blank id":           {[]string{calls(call("", "read", "{}")), result("")}, "blank or repeated"},
		"an invalid name":      {[]string{calls(call("a", "a.b", "{}")), result("a")}, "invalid name"},
		"broken arguments":     {[]string{calls(call("a", "read", "{")), result("a")}, "not a JSON object"},
		"an empty reply":       {[]string{`{"role":"assistant","content":""}`, user}, "neither content nor calls"},
		"invalid UTF-8":        {[]string{`{"role":"user","content":"` + "\xff" + `"}`}, "UTF-8"},
	} {
		t.Run(name, func(t *testing.T) {
			model := scripted.New(func(r scripted.Request) scripted.Reply {
				return scripted.Reply{Body: fmt.Sprint(r.Replies(), " ", r.Last().Text)}
			})
			body := `{"model":"m","messages":[` + user + "," + strings.Join(c.messages, ",") + `]}`
			w := httptest.NewRecorder()
			model.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/v1/chat/completions", strings.NewReader(body)))
			got := strings.Join(model.Violations(), "\n")
			if c.violation == "" && (got != "" || w.Body.String() != "1 hi") {
				t.Errorf("answered %q, with violations %q", w.Body, got)
			}
			if c.violation != "" && (w.Code != http.StatusBadRequest || !strings.Contains(got, c.violation)) {
				t.Errorf("status %d, violations %q; want 400 and %q", w.Code, got, c.violation)
			}
		})
	}
}
