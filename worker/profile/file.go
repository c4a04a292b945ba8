package profile

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"

	"github.com/belay-harness/belay/configs"
	"github.com/belay-harness/belay/internal/textfile"
)

const maxFileBytes = 1 << 20

// place is a part of a file.
type place struct {
	file string
	node ast.Node // nil for an empty file, or a config that was not given
	root ast.Node // where its anchors are
}

func (p place) child(node ast.Node) place { return place{file: p.file, node: node, root: p.root} }

func (p place) errorf(format string, args ...any) error {
	e := &Error{File: p.file, Problem: fmt.Sprintf(format, args...)}
	if p.node != nil {
		e.Line = p.node.GetToken().Position.Line
	}
	return e
}

// decode lays the node over target, and refuses keys that target does not have.
func (p place) decode(target any) error {
	if p.node == nil || p.node.Type() == ast.NullType {
		return nil
	}
	decoder := yaml.NewDecoder(strings.NewReader(""), yaml.Strict())
	var whole any // decoded only so that the decoder learns the file's anchors
	err := decoder.DecodeFromNode(p.root, &whole)
	if err == nil {
		err = decoder.DecodeFromNode(p.node, target)
	}
	if _, placed := errors.AsType[yaml.Error](err); err != nil && !placed {
		return p.errorf("%v", err)
	}
	return asError(p.file, err)
}

func asError(file string, err error) error {
	if _, done := errors.AsType[*Error](err); err == nil || done {
		return err
	}
	if mismatch, ok := errors.AsType[*yaml.TypeError](err); ok {
		return &Error{File: file, Line: mismatch.Token.Position.Line, Problem: fmt.Sprintf("%q is not a valid %s", mismatch.Token.Value, mismatch.DstType)}
	}
	if placed, ok := errors.AsType[yaml.Error](err); ok && placed.GetToken() != nil {
		return &Error{File: file, Line: placed.GetToken().Position.Line, Problem: placed.GetMessage()}
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return &Error{File: file, Problem: err.Error()}
}

func isPath(name string) bool { return strings.ContainsAny(name, "/.") }

// find reads a profile or a bundle: by its path, which may be relative to the
// file that names it; or by its name, from the home or else from those shipped.
func (c *composer) find(kind, name, from string) (place, error) {
	if isPath(name) {
		if !filepath.IsAbs(name) {
			name = filepath.Join(filepath.Dir(from), name)
		}
		file, err := readFile(name)
		return file, asError(name, err)
	}
	path := c.home.Path(kind, name+".yaml")
	if file, err := readFile(path); !errors.Is(err, fs.ErrNotExist) {
		return file, asError(path, err)
	}
	shipped := kind + "/" + name + ".yaml"
	text, err := configs.FS.ReadFile(shipped)
	if err != nil {
		return place{}, &Error{File: name, Problem: fmt.Sprintf("it is not among the shipped %s, and %s does not exist", kind, path)}
	}
	return parse(shipped, string(text))
}

func readFile(path string) (place, error) {
	text, err := textfile.Read(path, maxFileBytes)
	if err != nil {
		return place{}, err
	}
	return parse(path, text)
}

func parse(path, text string) (place, error) {
	file, err := parser.ParseBytes([]byte(text), 0)
	if err != nil {
		return place{}, asError(path, err)
	}
	docs := slices.DeleteFunc(file.Docs, func(doc *ast.DocumentNode) bool {
		return doc.Body == nil || doc.Body.Type() == ast.DirectiveType
	})
	switch len(docs) {
	case 0:
		return place{file: path}, nil
	case 1:
		return place{file: path, node: docs[0].Body, root: docs[0].Body}, nil
	}
	return place{}, place{file: path, node: docs[1].Body}.errorf("a second YAML document begins here: join it to the first")
}
