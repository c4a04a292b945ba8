package sqlite_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay-harness/belay/internal/testkit"
	"github.com/belay-harness/belay/plugins/store"
	"github.com/belay-harness/belay/plugins/store/sqlite"
	"github.com/belay-harness/belay/plugins/store/storetest"
)

func TestSuite(t *testing.T) {
	storetest.Run(t, func(t *testing.T, dir string) (store.Store, func() error) {
		s, err := sqlite.Open(t.Context(), filepath.Join(dir, "odd name?#%20.db"))
		testkit.Check(t, err)
		return s, s.Close
	})
}

func BenchmarkAppend(b *testing.B) {
	s, err := sqlite.Open(b.Context(), filepath.Join(b.TempDir(), "belay.db"))
	testkit.Check(b, err)
	defer s.Close()
	for seq := int64(0); b.Loop(); seq++ {
		testkit.Check(b, s.Append(b.Context(), storetest.Batch(b, "job", seq, strings.Repeat("x", 2000))))
	}
}
