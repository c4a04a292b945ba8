// Package turnstile lets goroutines take turns at things that have names.
package turnstile

import (
	"context"
	"sync"
)

// Set is a lock for each name, which takes no memory while nobody wants it. The zero value is ready for use.
type Set struct {
	mu    sync.Mutex
	gates map[string]*gate
}

type gate struct {
	turn    chan struct{}
	wanting int
}

// Take waits for the turn at a name, and returns what gives it up.
func (s *Set) Take(ctx context.Context, name string) (leave func(), err error) {
	g := s.want(name, 1)
	select {
	case g.turn <- struct{}{}:
		return func() { <-g.turn; s.want(name, -1) }, nil
	case <-ctx.Done():
		s.want(name, -1)
		return nil, ctx.Err()
	}
}

func (s *Set) want(name string, n int) *gate {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.gates == nil {
		s.gates = map[string]*gate{}
	}
	g := s.gates[name]
	if g == nil {
		g = &gate{turn: make(chan struct{}, 1)}
		s.gates[name] = g
	}
	if g.wanting += n; g.wanting == 0 {
		delete(s.gates, name)
	}
	return g
}
