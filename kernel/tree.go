// Package kernel is the plugin runtime. It knows nothing of agents or Temporal.
//
// A [Plugin] mounted in a [Tree] is a [Fiber], which runs only while the services
// that it needs exist. All that it registers (services, registry items, listeners,
// goroutines, children) is an effect, undone when it stops. Registrations live in
// a [Scope], and are seen only while their fiber is active.
package kernel

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// Tree holds mounted plugins. It is safe for concurrent use, but a plugin must
// not call its methods from an apply function or a disposer.
type Tree struct {
	root   *Scope
	report func(error)

	changing sync.Mutex   // held while fibers load and unload
	mu       sync.RWMutex // guards what follows, and every scope and fiber; never held over plugin code
	fibers   []*Fiber     // in row order
	clock    int          // orders mounts and activations
}

// New returns an empty tree. Errors that have no caller to return to, such as a
// disposer's failure or an emit listener's panic, go to report.
func New(report func(error)) *Tree {
	t := &Tree{report: report}
	t.root = newScope(t, nil)
	return t
}

// Root is the global scope.
func (t *Tree) Root() *Scope { return t.root }

// Mount adds the rows to the scope, in order, and loads every fiber whose needs
// are then met. [Tree.Err] says whether any failed or was left pending.
func (t *Tree) Mount(scope *Scope, rows ...Row) []*Fiber {
	t.changing.Lock()
	defer t.changing.Unlock()
	fibers := make([]*Fiber, len(rows))
	t.mu.Lock()
	for i, row := range rows {
		fibers[i] = t.add(scope, nil, row)
	}
	t.mu.Unlock()
	t.settle()
	return fibers
}

// Dispose removes a fiber for good. Fibers that needed it become pending.
func (t *Tree) Dispose(f *Fiber) {
	t.changing.Lock()
	defer t.changing.Unlock()
	t.dispose(f)
	t.settle()
}

// Close disposes of every fiber, the last to become active first.
func (t *Tree) Close() {
	t.changing.Lock()
	defer t.changing.Unlock()
	for _, f := range newestFirst(t.Fibers()) {
		t.dispose(f)
	}
}

// Fibers lists the fibers that are not disposed, in row order.
func (t *Tree) Fibers() []*Fiber {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.Clone(t.fibers)
}

// Err gives the cause of each failed fiber or, if none failed, names each
// pending one and what it lacks.
func (t *Tree) Err() error {
	t.mu.RLock()
	defer t.mu.RUnlock()
	var failed []error
	var pending []string
	for _, f := range t.fibers {
		if f.state == Failed {
			failed = append(failed, fmt.Errorf("plugin %s: %w", f.row.ID, f.err))
		} else if _, lacks := f.resolve(); f.state == Pending && len(lacks) > 0 {
			pending = append(pending, f.row.ID+" lacks "+strings.Join(lacks, " and "))
		}
	}
	if len(failed) == 0 && len(pending) > 0 {
		return &PendingError{Lacks: pending}
	}
	return errors.Join(failed...)
}

// PendingError reports fibers whose needs no plugin provides.
type PendingError struct{ Lacks []string }

func (e *PendingError) Error() string {
	return "plugins cannot start: " + strings.Join(e.Lacks, "; ")
}

// add inserts a pending fiber. The caller holds t.mu.
func (t *Tree) add(scope *Scope, parent *Fiber, row Row) *Fiber {
	t.clock++
	f := &Fiber{tree: t, scope: scope, parent: parent, row: row, rank: []int{t.clock}}
	if parent != nil {
		f.rank = slices.Concat(parent.rank, f.rank)
	}
	at, _ := slices.BinarySearchFunc(t.fibers, f, compareRank)
	t.fibers = slices.Insert(t.fibers, at, f)
	return f
}

// settle loads and unloads fibers until each is in the state that its needs allow.
func (t *Tree) settle() {
	for {
		if f := t.first((*Fiber).stale); f != nil {
			t.unload(f, Pending)
		} else if f := t.first((*Fiber).loadable); f != nil {
			t.load(f)
		} else {
			return
		}
	}
}

func (t *Tree) first(match func(*Fiber) bool) *Fiber {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if i := slices.IndexFunc(t.fibers, match); i >= 0 {
		return t.fibers[i]
	}
	return nil
}

func (t *Tree) load(f *Fiber) {
	c := &Context{fiber: f}
	t.mu.Lock()
	c.needs, _ = f.resolve()
	f.state, f.run = Loading, c
	t.mu.Unlock()

	if err := Contain(func() error { return f.row.apply(c) }); err != nil {
		t.mu.Lock()
		f.err = err
		t.mu.Unlock()
		t.unload(f, Failed)
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.clock++
	f.state, f.activated = Active, t.clock
}

// unload stops what depends on f, then undoes f's effects in reverse.
func (t *Tree) unload(f *Fiber, then State) {
	for _, other := range newestFirst(t.Fibers()) {
		if other.parent == f {
			t.dispose(other)
		} else if other.uses(f) {
			t.unload(other, Pending)
		}
	}
	t.mu.Lock()
	var disposers []func() error
	if f.run != nil {
		disposers = f.run.disposers
	}
	f.state, f.run = Unloading, nil
	t.mu.Unlock()

	for _, dispose := range slices.Backward(disposers) {
		if err := Contain(dispose); err != nil {
			t.report(fmt.Errorf("stop plugin %s: %w", f.row.ID, err))
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	f.state = then
}

func (t *Tree) dispose(f *Fiber) {
	if f.State() == Disposed {
		return
	}
	t.unload(f, Disposed)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.fibers = slices.DeleteFunc(t.fibers, func(other *Fiber) bool { return other == f })
}

func newestFirst(fibers []*Fiber) []*Fiber {
	slices.SortStableFunc(fibers, func(a, b *Fiber) int { return b.activated - a.activated })
	return fibers
}
