package layout

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay-harness/belay/internal/bounds"
)

// openGit makes a git directory writable, but for what decides which programs git runs.
func (l *Layout) openGit(dir string) {
	l.mount(dir, Writable)
	for _, name := range bounds.GitProtected {
		// The user's own git makes these two while a job runs, and new ones affect no checkout that exists.
		l.protect(filepath.Join(dir, name), name != "worktrees" && name != "modules")
	}
}

// linkedGit shows the repository of a worktree or submodule, whose .git is a file that names it.
func (l *Layout) linkedGit(r Rights) {
	own := pointee(filepath.Join(r.Workspace, ".git"), "gitdir: ")
	if own == "" {
		return
	}
	dirs := []string{own}
	if common := pointee(filepath.Join(own, "commondir"), ""); common != "" {
		dirs = []string{common, own}
	}
	// The file may have come in an archive, and name any directory.
	for _, part := range []string{filepath.Join(own, "HEAD"), filepath.Join(dirs[0], "objects"), filepath.Join(dirs[0], "refs")} {
		if _, err := os.Stat(part); err != nil {
			return
		}
	}
	for _, dir := range dirs {
		switch {
		case slices.ContainsFunc(r.Hidden, func(hidden string) bool { return bounds.Within(hidden, dir) }):
		case r.WriteGit:
			l.openGit(dir)
		default:
			l.mount(dir, ReadOnly)
		}
	}
}

// pointee resolves the path that a small file holds after a prefix, or returns "".
func pointee(file, prefix string) string {
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	f, err := os.Open(file)
	if err != nil {
		return ""
	}
	defer f.Close()
	text, _ := io.ReadAll(io.LimitReader(f, 4096))
	path, found := strings.CutPrefix(strings.TrimSpace(string(text)), prefix)
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(file), path)
	}
	if path, err = filepath.EvalSymlinks(path); !found || err != nil {
		return ""
	}
	return path
}
