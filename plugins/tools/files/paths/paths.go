// Package paths is how the file tools and the policy agree on a path: it is
// resolved once, judged, and then opened without following any symlink.
package paths

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/belay-harness/belay/internal/bounds"
	"github.com/belay-harness/belay/session"
)

const (
	maxPath  = 4096
	maxLinks = 40
)

// Absolute anchors a path at the workspace, or at the user's home if it starts with ~/. It leaves ".." in place.
func Absolute(s session.Settings, path string) string {
	switch {
	case s.UserHome != "" && (path == "~" || strings.HasPrefix(path, "~/")):
		return s.UserHome + path[1:]
	case filepath.IsAbs(path):
		return path
	}
	return s.Workspace + "/" + path
}

// Resolve returns the absolute path, free of symlinks, that a name leads to. It
// need not exist: a dangling symlink resolves to what it would create.
func Resolve(s session.Settings, name string) (string, error) {
	if len(name) > maxPath || strings.Contains(name, "\x00") {
		return "", errors.New("the path is too long, or holds a NUL byte")
	}
	resolved, rest := "/", Absolute(s, name)
	for links := 0; rest != ""; {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(resolved, part)
		target, err := os.Readlink(next)
		if err != nil { // not a symlink; if it cannot be reached either, opening it will say so
			resolved = next
			continue
		}
		if links++; links > maxLinks {
			return "", fmt.Errorf("%s leads through too many symlinks", name)
		}
		if rest = target + "/" + rest; filepath.IsAbs(target) {
			resolved = "/"
		}
	}
	return resolved, nil
}

// Show gives a path as the model and the user know it: relative, if it is in the workspace.
func Show(s session.Settings, path string) string {
	if relative, err := filepath.Rel(s.Workspace, path); err == nil && bounds.Within(s.Workspace, path) {
		return relative
	}
	return path
}

// Fold gives one form to all the spellings that some file system takes for the
// same path. Compare folded paths to forbid, and exact ones to permit.
func Fold(path string) string {
	return strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII && unicode.Is(unicode.Cf, r) { // HFS+ ignores these
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, norm.NFC.String(path))
}
