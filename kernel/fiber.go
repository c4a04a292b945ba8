package kernel

import "maps"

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
	scope  *layer
	parent *Fiber
	row    Row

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
func (f *Fiber) resolve(g *generation) (found map[*slot]*entry, lacks []string) {
	found = map[*slot]*entry{}
	for _, need := range f.row.needs {
		if e := f.scope.nearest(g, need.id(), "", f); e != nil {
			found[need.id()] = e
		} else {
			lacks = append(lacks, need.id().name)
		}
	}
	return found, lacks
}

func (f *Fiber) loadable(g *generation) bool {
	if f.state != Pending || f.parent != nil && f.parent.state != Active {
		return false
	}
	_, lacks := f.resolve(g)
	return len(lacks) == 0
}

// stale reports whether a service that f holds has been masked or overtaken.
func (f *Fiber) stale(g *generation) bool {
	if f.state != Active {
		return false
	}
	found, _ := f.resolve(g)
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

// within reports whether f descends from other.
func (f *Fiber) within(other *Fiber) bool {
	return f.parent != nil && (f.parent == other || f.parent.within(other))
}

func (f *Fiber) path() string {
	if f.parent == nil {
		return f.row.ID
	}
	return f.parent.path() + "/" + f.row.ID
}

// Description is a fiber as it stands.
type Description struct {
	ID     string              `json:"id"` // with its parents', as in preset/tool
	Plugin string              `json:"plugin"`
	State  string              `json:"state"`
	Error  string              `json:"error,omitempty"`
	Needs  []string            `json:"needs,omitempty"`
	Gives  []string            `json:"services,omitempty"`
	Items  map[string][]string `json:"items,omitempty"` // by registry; one that it masks begins with a minus
	Events []string            `json:"events,omitempty"`
}

// Describe says what the fiber is, needs and has registered.
func (f *Fiber) Describe() Description {
	f.tree.mu.RLock()
	defer f.tree.mu.RUnlock()
	d := Description{ID: f.path(), Plugin: f.row.plugin, State: f.state.String(), Items: map[string][]string{}}
	for _, need := range f.row.needs {
		d.Needs = append(d.Needs, need.id().name)
	}
	if f.err != nil {
		d.Error = f.err.Error()
	}
	if f.run == nil {
		return d
	}
	for _, e := range f.run.entries {
		sign := map[bool]string{true: "-"}[e.mask]
		switch e.slot.kind {
		case serviceSlot:
			d.Gives = append(d.Gives, sign+e.slot.name)
		case registrySlot:
			d.Items[e.slot.name] = append(d.Items[e.slot.name], sign+e.name)
		case eventSlot:
			d.Events = append(d.Events, e.slot.name)
		}
	}
	return d
}
