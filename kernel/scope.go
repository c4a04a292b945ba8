package kernel

import "slices"

// Scope is a layer of registrations over its parent's. The nearest service or
// registry item wins; listeners of every layer run, the outermost layer's first.
type Scope struct {
	tree     *Tree
	parent   *Scope
	isolates []*slot // if set, the scope holds these alone, and inherits none of them
	slots    map[*slot][]*entry
}

func newScope(tree *Tree, parent *Scope) *Scope {
	return &Scope{tree: tree, parent: parent, slots: map[*slot][]*entry{}}
}

// Child returns a new scope that inherits from s.
func (s *Scope) Child() *Scope { return newScope(s.tree, s) }

// Isolate returns a view of s with its own copy of the given services. Plugins
// mounted there neither see nor affect those of s; all else is shared.
func (s *Scope) Isolate(key Need, more ...Need) *Scope {
	child := s.Child()
	for _, k := range append(more, key) {
		child.isolates = append(child.isolates, k.id())
	}
	return child
}

type slotKind int

const (
	serviceSlot slotKind = iota
	registrySlot
	eventSlot
)

// slot is the identity of a key, registry or event. Its address is what counts,
// so a value stored under it always has the type that its typed handle expects.
type slot struct {
	kind slotKind
	name string
}

func (s *slot) describe(item string) string {
	if item == "" {
		return s.name
	}
	return s.name + " " + item
}

// entry is one registration.
type entry struct {
	owner *Fiber
	name  string // of a registry item
	value any
	mask  bool // hides what the scope inherits under this name
}

func (e *entry) rivals(other *entry) bool { return e.name == other.name && !e.mask && !other.mask }

// holder is the scope that keeps what is registered for id through s.
func (s *Scope) holder(id *slot) *Scope {
	for s.isolates != nil && !slices.Contains(s.isolates, id) {
		s = s.parent
	}
	return s
}

// nearest finds the entry that wins for a name. If it is for a fiber's need, it
// passes over entries that would go if that fiber did. The caller holds the lock.
func (s *Scope) nearest(id *slot, name string, needer *Fiber) *entry {
	for ; s != nil; s = s.parent {
		hidden := slices.Contains(s.isolates, id)
		for _, e := range s.slots[id] {
			if e.name != name || e.owner.state != Active || needer != nil && e.owner.restsOn(needer) {
				continue
			}
			if !e.mask {
				return e
			}
			hidden = true
		}
		if hidden {
			break
		}
	}
	return nil
}

// layers lists the active entries of every layer, the outermost first. The
// caller holds the lock.
func (s *Scope) layers(id *slot) []*entry {
	if s == nil {
		return nil
	}
	all := s.parent.layers(id)
	for _, e := range s.slots[id] {
		if e.owner.state == Active {
			all = append(all, e)
		}
	}
	return all
}

func find[T any](s *Scope, id *slot, name string) (value T, ok bool) {
	s.tree.mu.RLock()
	defer s.tree.mu.RUnlock()
	if e := s.nearest(id, name, nil); e != nil {
		value, ok = e.value.(T)
	}
	return value, ok
}
