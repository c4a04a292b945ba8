package search

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/belay-harness/belay/plugins/files"
	"github.com/belay-harness/belay/plugins/files/paths"
	"github.com/belay-harness/belay/session"
)

const maxIgnoreFile = 1 << 20

// ignores is the rules in force in a directory: those of one file, over those that it inherits.
type ignores struct {
	parent *ignores
	base   string // the directory that the rules are relative to, with a final slash
	rules  []ignoreRule
}

type ignoreRule struct {
	match                      func(string) bool
	negated, dirOnly, anchored bool
}

// with adds the rules in an ignore file's text.
func (ig *ignores) with(dir, text string) *ignores {
	var rules []ignoreRule
	for line := range strings.Lines(strings.TrimPrefix(text, "\uFEFF")) {
		line = strings.TrimRight(line, "\r\n")
		pattern := strings.TrimRight(line, " ")
		if strings.HasSuffix(pattern, `\`) && pattern != line {
			pattern += " "
		}
		if pattern == "" || pattern[0] == '#' {
			continue
		}
		var r ignoreRule
		pattern, r.negated = strings.CutPrefix(pattern, "!")
		pattern, r.dirOnly = strings.CutSuffix(pattern, "/")
		r.anchored = strings.Contains(pattern, "/")
		r.match = matcher(strings.TrimPrefix(pattern, "/"), r.anchored)
		rules = append(rules, r)
	}
	if rules == nil {
		return ig
	}
	return &ignores{parent: ig, base: strings.TrimSuffix(dir, "/") + "/", rules: rules}
}

// toGlob bridges the differences between git's patterns and doublestar's.
var toGlob = strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, `{`, `\{`, `}`, `\}`,
	"[:digit:]", "0-9", "[:alpha:]", "a-zA-Z", "[:alnum:]", "a-zA-Z0-9", "[:upper:]", "A-Z", "[:lower:]", "a-z")

func matcher(pattern string, anchored bool) func(string) bool {
	const special = `*?[\`
	switch suffix, starred := strings.CutPrefix(pattern, "*"); {
	case !strings.ContainsAny(pattern, special):
		return func(name string) bool { return name == pattern }
	case starred && !anchored && !strings.ContainsAny(suffix, special):
		return func(name string) bool { return strings.HasSuffix(name, suffix) }
	case strings.HasSuffix(pattern, "/**"):
		pattern += "/*" // what is inside, and not the directory itself
	}
	glob := toGlob.Replace(pattern)
	return func(name string) bool { return doublestar.MatchUnvalidated(glob, name) }
}

// ignored applies the last rule that matches, in the nearest file that has one.
func (ig *ignores) ignored(path string, isDir bool) bool {
	name := filepath.Base(path)
	for ; ig != nil; ig = ig.parent {
		for _, r := range slices.Backward(ig.rules) {
			subject := name
			if r.anchored {
				subject = path[len(ig.base):]
			}
			if (isDir || !r.dirOnly) && r.match(subject) {
				return !r.negated
			}
		}
	}
	return false
}

// inherited gathers the rules that reach a directory from its repository's root,
// or from the workspace if it is in none. To name an ignored directory is to want it searched.
func inherited(disk files.Files, dir, workspace string) *ignores {
	var above []string
	top := 0
	for at := dir; at != "/" && !isRepository(disk, at); {
		at = filepath.Dir(at)
		if above = append(above, at); at == workspace || isRepository(disk, at) {
			top = len(above)
		}
	}
	var ig *ignores
	for i, at := range slices.Backward(above[:top]) {
		if isRepository(disk, at) {
			ig = excludes(disk, at)
		}
		ig = ig.with(at, textOf(files.Open(disk, filepath.Join(at, ".gitignore"))))
		below := dir
		if i > 0 {
			below = above[i-1]
		}
		if ig.ignored(below, true) {
			ig = nil
		}
	}
	return ig
}

func isRepository(disk files.Files, dir string) bool {
	file, _, err := files.Open(disk, filepath.Join(dir, ".git"))
	if err == nil {
		_ = file.Close()
	}
	return err == nil || errors.Is(err, files.ErrDirectory) || errors.Is(err, files.ErrSymlink)
}

// excludes returns the rules that a repository starts with, also if it is a worktree or a submodule.
func excludes(disk files.Files, root string) *ignores {
	read := func(path string) string {
		resolved, err := disk.Resolve(path)
		if err != nil {
			return ""
		}
		return textOf(files.Open(disk, resolved))
	}
	git := filepath.Join(root, ".git")
	if elsewhere, ok := strings.CutPrefix(read(git), "gitdir: "); ok {
		git = paths.Absolute(session.Settings{Workspace: root}, strings.TrimSpace(elsewhere))
		git = paths.Absolute(session.Settings{Workspace: git}, strings.TrimSpace(read(git+"/commondir")))
	}
	return (*ignores)(nil).with(root, read(git+"/info/exclude"))
}

// textOf reads a file that has just been opened. One that cannot be read holds no rules.
func textOf(file io.ReadCloser, _ fs.FileInfo, err error) string {
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxIgnoreFile))
	return string(text)
}
