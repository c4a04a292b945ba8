package search

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/belay-harness/belay/plugins/files"
	"github.com/belay-harness/belay/plugins/files/paths"
	"github.com/belay-harness/belay/plugins/tools"
	"github.com/belay-harness/belay/session"
)

type grepArguments struct {
	Pattern string `json:"pattern" jsonschema:"a regular expression (RE2); start it with (?i) to ignore case"`
	Path    string `json:"path,omitempty" jsonschema:"a file or directory; the workspace by default"`
	Include string `json:"include,omitempty" jsonschema:"only files that match this glob, such as *.go"`
}

func (a grepArguments) includes(e entry) bool {
	if strings.Contains(a.Include, "/") {
		return doublestar.MatchUnvalidated(strings.TrimPrefix(a.Include, "./"), e.relative)
	}
	return a.Include == "" || doublestar.MatchUnvalidated(a.Include, e.Name())
}

func planGrep(ctx context.Context, call *tools.Call, args grepArguments) (tools.Action, error) {
	_, err := compile(args.Pattern)
	if err == nil && args.Include != "" {
		err = checkGlob(args.Include)
	}
	if err != nil {
		return tools.Action{}, err
	}
	return plan(ctx, call, args.Path)
}

// task is one file's part of a search.
type task struct {
	path     string
	file     io.ReadCloser // nil if it was not opened
	withheld bool
	lines    []string
	err      error
	done     chan struct{}
}

func (s searcher) grep(ctx context.Context, call *tools.Call, args grepArguments) (session.Outcome, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, maxTime, errSlow)
	defer cancel()
	pattern, err := compile(args.Pattern)
	if err != nil {
		return session.Outcome{}, err
	}
	readable, err := paths.Readable(ctx, call)
	if err != nil {
		return session.Outcome{}, err
	}
	w, err := s.newWalk(ctx, call)
	if err != nil {
		return session.Outcome{}, err
	}
	var found results
	var withheld, unreadable skipped
	err = searchAll(ctx, pattern, func(ctx context.Context, submit func(*task)) error {
		return w.files(ctx, args.includes, readable, submit)
	}, func(t *task) bool {
		if t.withheld {
			withheld.add(w.show(t.path))
		} else if t.err != nil && ctx.Err() == nil {
			unreadable.add(w.show(t.path))
		}
		for _, line := range t.lines {
			if !found.add(w.show(t.path) + ":" + line) {
				return false
			}
		}
		return true
	})
	if err != nil {
		return session.Outcome{}, err
	}
	notes := append(withheld.note("reading them is denied or needs approval"), unreadable.note("they could not be read")...)
	return w.outcome(ctx, &found, "No matches.", notes...)
}

// files opens each file to be searched. A root that is itself a file has been judged as one.
func (w *walk) files(ctx context.Context, included func(entry) bool, readable func(string) bool, submit func(*task)) error {
	if !w.hidden.Holds(w.root) {
		switch file, _, err := files.Open(w.disk, w.root); {
		case err == nil:
			submit(&task{path: w.root, file: file})
			return nil
		case errors.Is(err, files.ErrSpecial), errors.Is(err, fs.ErrPermission) && !w.rootIsDir():
			return fmt.Errorf("cannot search %s: %w", w.show(w.root), err)
		}
	}
	return w.run(ctx, func(e entry) bool {
		if e.Type().IsRegular() && included(e) {
			t := &task{path: e.path, withheld: !readable(e.path)}
			if !t.withheld {
				t.file, _, t.err = e.dir.Open(e.Name())
			}
			submit(t)
		}
		return true
	})
}

// searchAll searches the files that produce submits, several at a time, and hands
// them to collect in the order of submission until it returns false.
func searchAll(ctx context.Context, p *pattern, produce func(context.Context, func(*task)) error, collect func(*task) bool) (err error) {
	const window = 64 // files open at once
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	work, ordered := make(chan *task, window), make(chan *task, window)
	var wg sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), 8) {
		wg.Go(func() {
			scan := newScanner(p)
			for t := range work {
				if t.file != nil {
					t.lines, t.err = scan.file(ctx, t.file)
					t.err = errors.Join(t.err, t.file.Close())
				}
				close(t.done)
			}
		})
	}
	wg.Go(func() {
		defer close(work)
		defer close(ordered)
		err = produce(ctx, func(t *task) {
			t.done = make(chan struct{})
			ordered <- t
			work <- t
		})
	})
	wanted := true
	for t := range ordered {
		<-t.done
		if wanted = wanted && collect(t); !wanted {
			stop()
		}
	}
	wg.Wait()
	return err
}
