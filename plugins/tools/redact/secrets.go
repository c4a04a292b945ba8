package redact

import (
	"regexp"
	"slices"
	"strings"

	"github.com/belay-harness/belay/plugins/credentials"
)

// shortest is the length below which a value is too likely to occur by chance.
const shortest = 6

var (
	secretName = regexp.MustCompile(`(?i)key|token|secret|passw|pass$|pwd|credential|auth|cookie|private|dsn`)
	// placeholder matches the words that people give a local server for a key, such as ollama or not-needed.
	placeholder = regexp.MustCompile(`^([a-z]{1,11}|[a-z]{1,8}[-_][a-z]{1,8})$`)
	// plainValue matches what settings look like and secrets do not: a few words, a region, a version, a locale, a path, a URL with no login or query.
	plainValue = regexp.MustCompile(`^([a-z]{1,12}([-_][a-z]{1,12}){0,2}(-?[0-9])?|[A-Z]{1,12}|v?[0-9.]{1,12}|[a-z]{2}_[A-Z]{2}\.[\w-]+|(/[\w.-]+)+/?|https?://[\w.:-]+(/[\w.-]{0,16})*)$`)
	// login matches the user and password in a URL.
	login = regexp.MustCompile(`://[^/@\s]*:[^/@\s]+@`)
	// cut matches the mark that a tool leaves where it has cut its output.
	cut = regexp.MustCompile(`\n\[\.\.\. \d+ bytes left out[^\n]*\]\n`)
)

type secret struct{ name, value string }

const markBegins = "[redacted: "

func (s secret) mark() string { return markBegins + s.name + "]" }

type secrets []secret

func known(creds credentials.Credentials, job string) (all secrets) {
	for _, key := range creds.Keys() {
		if !placeholder.MatchString(key) || strings.HasPrefix(key, "sk-") {
			all = append(all, secret{"provider key", key})
		}
	}
	return all.with(creds.Secrets(job).Env)
}

// with adds the variables that look secret.
func (all secrets) with(variables map[string]string) secrets {
	for name, value := range variables {
		if !secretName.MatchString(name) && plainValue.MatchString(value) {
			continue
		}
		all = append(all, secret{name, strings.TrimSpace(value)})
		for line := range strings.Lines(value) { // a file's lines are shown numbered, or one at a time
			if line = strings.TrimSpace(line); len(line) >= 16 {
				all = append(all, secret{name, line})
			}
		}
	}
	all = slices.DeleteFunc(all, func(s secret) bool { return len(s.value) < shortest })
	slices.SortFunc(all, func(a, b secret) int { return len(b.value) - len(a.value) }) // one may hold another
	return all
}

func (all secrets) hide(text string) string {
	for _, s := range all {
		text = strings.ReplaceAll(text, s.value, s.mark())
	}
	at := cut.FindStringIndex(text)
	if at == nil {
		return text
	}
	tail := text[at[1]:] // the cut may have gone through a secret
	for _, s := range all {
		for n := len(s.value) - 1; n >= shortest; n-- {
			if rest, found := strings.CutPrefix(tail, s.value[len(s.value)-n:]); found {
				tail = s.mark() + rest
			}
		}
	}
	return all.hideEnd(text[:at[0]]) + text[at[0]:at[1]] + tail
}

// hideEnd hides the start of a secret with which a text breaks off.
func (all secrets) hideEnd(text string) string {
	for _, s := range all {
		for n := len(s.value) - 1; n >= shortest; n-- {
			if rest, found := strings.CutSuffix(text, s.value[:n]); found {
				text = rest + s.mark()
			}
		}
	}
	return text
}
