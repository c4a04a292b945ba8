package kernel

import (
	"maps"
	"slices"
)

// State is where a fiber is in its life.
type State int

// The states of a fiber.
const (
	Pending   State = iota // a need is not met
	Loading                // its apply function is running
	Active                 // its registrations can be seen
	Failed                 // its apply function failed, and what that did was undone
	Unloading              // its effects are being undone
	Disposed               // removed for good
)

func (s State) String() string {
	return [...]string{"PENDING", "LOADING", "ACTIVE", "FAILED", "UNLOADING", "DISPOSED"}[s]
}

// Fiber is a mounted plugin.
type Fiber struct {
	tree   *Tree
	scope  *Scope
	parent *Fiber
	row    Row
	rank   []int // its place in row order; a child's extends its parent's

	state     State
	err       error
	run       *Context // set while loading or active
	activated int
}

// ID is the id of the fiber's row.
func (f *Fiber) ID() string { return f.row.ID }

// State is the fiber's state now.
func (f *Fiber) State() State {
	f.tree.mu.RLock()
	defer f.tree.mu.RUnlock()
	return f.state
}

// resolve finds the provider of each need, and names the needs that have none.
// A fiber never meets its own need, so it can wrap a service of an outer scope.
func (f *Fiber) resolve() (found map[*slot]*entry, lacks []string) {
	found = map[*slot]*entry{}
	for _, need := range f.row.needs {
		if e := f.scope.nearest(need.id(), "", f); e != nil {
			found[need.id()] = e
		} else {
			lacks = append(lacks, need.id().name)
		}
	}
	return found, lacks
}

func (f *Fiber) loadable() bool {
	if f.state != Pending || f.parent != nil && f.parent.state != Active {
		return false
	}
	_, lacks := f.resolve()
	return len(lacks) == 0
}

// stale reports whether a service that f holds has been masked or overtaken.
func (f *Fiber) stale() bool {
	if f.state != Active {
		return false
	}
	found, _ := f.resolve()
	return !maps.Equal(found, f.run.needs)
}

// uses reports whether f is running on a service of provider's.
func (f *Fiber) uses(provider *Fiber) bool {
	if f.run == nil {
		return false
	}
	for _, e := range f.run.needs {
		if e.owner == provider {
			return true
		}
	}
	return false
}

// restsOn reports whether f would stop if other did.
func (f *Fiber) restsOn(other *Fiber) bool {
	if f == other || f.parent != nil && f.parent.restsOn(other) {
		return true
	}
	if f.run != nil {
		for _, e := range f.run.needs {
			if e.owner.restsOn(other) {
				return true
			}
		}
	}
	return false
}

func compareRank(a, b *Fiber) int { return slices.Compare(a.rank, b.rank) }
