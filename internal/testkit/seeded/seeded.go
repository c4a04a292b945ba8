// Package seeded runs property tests from a fixed seed, so that a run can be
// repeated. The -rapid.seed flag chooses another.
package seeded

import (
	"flag"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

var fix = sync.OnceValue(func() error {
	if flag.Lookup("rapid.seed").Value.String() != "0" {
		return nil
	}
	return flag.Set("rapid.seed", "1")
})

// Check is [rapid.Check].
func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if err := fix(); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, property)
}
