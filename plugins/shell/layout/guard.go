package layout

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Guard is a path as it was when a sandbox was laid out.
type Guard struct {
	Path  string `json:"path"`
	Inode uint64 `json:"inode,omitempty"` // 0 if nothing was there, or a link was
	Born  int64  `json:"born,omitempty"`  // since a new file often gets the inode of the last one removed
	Link  string `json:"link,omitempty"`
	// Protected says that commands may not make or replace it, although they can write beside it.
	Protected bool `json:"protected,omitempty"`
}

func observe(path string, protected bool) Guard {
	g := Guard{Path: path, Protected: protected}
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrPermission) && protected && reopen(filepath.Dir(path)) {
		info, err = os.Lstat(path)
	}
	if err != nil {
		return g
	}
	if info.Mode()&os.ModeSymlink != 0 {
		g.Link, _ = os.Readlink(path)
	} else if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		g.Inode, g.Born = stat.Ino, born(path, stat)
	}
	return g
}

// reopen undoes a chmod by which a command would keep an entry from being seen or moved.
func reopen(dir string) bool {
	info, err := os.Stat(dir)
	return err == nil && os.Chmod(dir, info.Mode()|0o700) == nil
}

// Guards are all that a layout rests on.
type Guards []Guard

// Stale reports whether the host has changed under the mounts, so that they no
// longer cover what they should.
func (guards Guards) Stale() bool {
	return slices.ContainsFunc(guards, func(g Guard) bool { return observe(g.Path, g.Protected) != g })
}

// Enforce sets aside each protected entry that a command could have made: one
// that has appeared, or has taken the place of a link. It says what it did, a sentence each.
func (guards Guards) Enforce() (reports []string, err error) {
	for _, g := range guards {
		if !g.Protected || g.Inode != 0 {
			continue
		}
		now := observe(g.Path, true)
		if now == g {
			continue
		}
		reopen(filepath.Dir(g.Path))
		if now.Inode != 0 || now.Link != "" {
			aside := g.Path + ".set-aside-" + strings.ToLower(rand.Text()[:6])
			if err := os.Rename(g.Path, aside); err != nil {
				return reports, fmt.Errorf("%s is protected, appeared while the sandbox ran, and cannot be set aside; remove it: %w", g.Path, err)
			}
			reports = append(reports, fmt.Sprintf("%s is protected, and a command may not create it: it was renamed to %s.", g.Path, filepath.Base(aside)))
		}
		if g.Link != "" {
			if err := os.Symlink(g.Link, g.Path); err != nil {
				return reports, fmt.Errorf("restore the protected link %s: %w", g.Path, err)
			}
			reports = append(reports, fmt.Sprintf("The link %s is protected, and was put back.", g.Path))
		}
	}
	return reports, nil
}
