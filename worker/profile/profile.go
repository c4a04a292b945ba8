// Package profile composes the list of plugins that a worker mounts.
//
// A profile names bundles and may patch them. Later wins: the bundles in order,
// the profile's own patch, the home's patch.yaml, then each patch that is given.
package profile

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/goccy/go-yaml/ast"

	"github.com/belay-harness/belay/internal/home"
	"github.com/belay-harness/belay/internal/suggest"
	"github.com/belay-harness/belay/kernel"
)

// Source says what to compose.
type Source struct {
	Home    home.Home `json:"-"`
	Profile string    `json:"profile"` // a name or a path
	Patches []string  `json:"patches"` // paths
}

// Default names the profile that is used when none is given.
const Default = "default"

// Absolute returns the source with paths that do not depend on the current directory.
func (s Source) Absolute() (_ Source, err error) {
	if isPath(s.Profile) {
		s.Profile, err = filepath.Abs(s.Profile)
	}
	s.Patches = slices.Clone(s.Patches)
	for i := 0; i < len(s.Patches) && err == nil; i++ {
		s.Patches[i], err = filepath.Abs(s.Patches[i])
	}
	return s, err
}

// Error is a mistake in a profile, a bundle or a patch.
type Error struct {
	File    string
	Line    int // 0 if it concerns the whole file
	Problem string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.File + ": " + e.Problem
	}
	return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Problem)
}

// row is a plugin with the configs that have been laid over its defaults.
type row struct {
	id      string
	plugin  kernel.Plugin
	at      place
	configs []place
}

type composer struct {
	home      home.Home
	catalogue []kernel.Plugin
	rows      []row
}

// Compose returns the rows of a profile, with every config decoded. It starts nothing.
func Compose(source Source, catalogue []kernel.Plugin) ([]kernel.Row, error) {
	c := &composer{home: source.Home, catalogue: catalogue}
	profile, err := c.find("profiles", source.Profile, "")
	if err != nil {
		return nil, err
	}
	if err := c.apply(profile, true); err != nil {
		return nil, err
	}
	for i, path := range append([]string{source.Home.Path("patch.yaml")}, source.Patches...) {
		patch, err := readFile(path)
		if i == 0 && errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, asError(path, err)
		}
		if err := c.apply(patch, false); err != nil {
			return nil, err
		}
	}
	rows := make([]kernel.Row, len(c.rows))
	for i, r := range c.rows {
		if rows[i], err = r.decode(); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

func (r row) decode() (kernel.Row, error) {
	at := r.at
	decoded, err := r.plugin.Row(r.id, func(target any) error {
		for _, at = range r.configs {
			if err := at.decode(target); err != nil {
				return err
			}
		}
		return nil
	})
	if _, placed := errors.AsType[*Error](err); err != nil && !placed {
		err = at.errorf("%s: %v", r.id, err)
	}
	return decoded, err
}

// document is a profile. A bundle or a patch file is one with no bundles.
type document struct {
	Bundles []ast.Node  `yaml:"bundles"`
	Patch   []operation `yaml:"patch"`
}

// operation is one entry of a patch. It holds one of these lists.
type operation struct {
	Insert    []ast.Node `yaml:"insert"`
	Replace   []ast.Node `yaml:"replace"`
	Configure []ast.Node `yaml:"configure"`
	Remove    []ast.Node `yaml:"remove"`
}

// edit is an item of an insert, a replace or a configure.
type edit struct {
	ID     string   `yaml:"id"`
	Name   string   `yaml:"name"`
	Config ast.Node `yaml:"config"`
	Before string   `yaml:"before"`
	After  string   `yaml:"after"`
}

func (c *composer) apply(file place, isProfile bool) error {
	var doc document
	if err := file.decode(&doc); err != nil {
		return err
	}
	for _, node := range doc.Bundles {
		at := file.child(node)
		if !isProfile {
			return at.errorf("only a profile can name bundles")
		}
		if err := c.include(at); err != nil {
			return err
		}
	}
	for _, op := range doc.Patch {
		for _, list := range []struct {
			nodes []ast.Node
			do    func(place) error
		}{{op.Remove, c.remove}, {op.Insert, c.insert}, {op.Replace, c.replace}, {op.Configure, c.configure}} {
			for _, node := range list.nodes {
				if err := list.do(file.child(node)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (c *composer) include(at place) error {
	var name string
	if err := at.decode(&name); err != nil {
		return err
	}
	bundle, err := c.find("bundles", name, at.file)
	if missing, ok := errors.AsType[*Error](err); ok && missing.Line == 0 {
		return at.errorf("bundle %v", missing)
	} else if err != nil {
		return err
	}
	return c.apply(bundle, false)
}

func (c *composer) insert(at place) error {
	var e edit
	if err := at.decode(&e); err != nil {
		return err
	}
	r, err := c.newRow(at, e)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(c.rows, func(other row) bool { return other.id == e.ID }) {
		return at.errorf("the id %q is taken: replace or configure it, or choose another", e.ID)
	}
	i := len(c.rows)
	switch {
	case e.Before != "" && e.After != "":
		err = at.errorf("give before or after, not both")
	case e.Before != "":
		i, err = c.index(at, e.Before)
	case e.After != "":
		i, err = c.index(at, e.After)
		i++
	}
	if err == nil {
		c.rows = slices.Insert(c.rows, i, r)
	}
	return err
}

func (c *composer) replace(at place) error {
	e, i, err := c.target(at)
	if err == nil {
		c.rows[i], err = c.newRow(at, e)
	}
	return err
}

func (c *composer) configure(at place) error {
	e, i, err := c.target(at)
	if err != nil {
		return err
	}
	if e.Name != "" {
		return at.errorf("configure keeps the row's plugin: use replace to name another")
	}
	c.rows[i].configs = append(c.rows[i].configs, at.child(e.Config))
	return nil
}

func (c *composer) remove(at place) error {
	var id string
	if err := at.decode(&id); err != nil {
		return err
	}
	i, err := c.index(at, id)
	if err == nil {
		c.rows = slices.Delete(c.rows, i, i+1)
	}
	return err
}

// target decodes an edit of a row that exists.
func (c *composer) target(at place) (e edit, i int, err error) {
	if err := at.decode(&e); err != nil {
		return e, 0, err
	}
	if e.Before != "" || e.After != "" {
		return e, 0, at.errorf("only insert takes before or after")
	}
	i, err = c.index(at, e.ID)
	return e, i, err
}

func (c *composer) newRow(at place, e edit) (row, error) {
	if e.ID == "" || e.Name == "" {
		return row{}, at.errorf("a row needs an id and a name")
	}
	i, hint := lookUp(e.Name, c.catalogue, func(p kernel.Plugin) string { return p.Name })
	if i < 0 {
		return row{}, at.errorf("unknown plugin %q%s", e.Name, hint)
	}
	return row{id: e.ID, plugin: c.catalogue[i], at: at, configs: []place{at.child(e.Config)}}, nil
}

func (c *composer) index(at place, id string) (int, error) {
	i, hint := lookUp(id, c.rows, func(r row) string { return r.id })
	if i < 0 {
		return 0, at.errorf("unknown id %q%s", id, hint)
	}
	return i, nil
}

// lookUp finds an item by name or, failing that, suggests the nearest.
func lookUp[T any](name string, items []T, nameOf func(T) string) (index int, hint string) {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = nameOf(item)
	}
	if index = slices.Index(names, name); index < 0 {
		hint = suggest.Hint(name, names)
	}
	return index, hint
}
