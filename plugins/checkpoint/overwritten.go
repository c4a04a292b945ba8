package checkpoint

import (
	"cmp"
	"slices"

	"github.com/belay-harness/belay/plugins/checkpoint/snapshot"
	"github.com/belay-harness/belay/session"
)

// gap is a time in which the job was not at work, so that what changed in it is somebody else's.
type gap struct{ from, to snapshot.ID }

// gaps lists those between the turns that the rewind undoes, and the one since.
func (r *rewinder) gaps(now snapshot.ID) (gaps []gap) {
	h := r.history
	if h.Rewinding != nil { // the earlier ones were weighed when it began
		return []gap{{snapshot.ID(h.Rewinding.Saved), now}}
	}
	visible := func(turn int) int {
		return slices.IndexFunc(h.Turns, func(t session.TurnFiles) bool { return t.Turn == turn })
	}
	last := r.target.Tree
	if visible(r.target.Turn) < 0 { // the files have come by way of a rewind
		last = h.Rewound.Tree
	}
	for _, mark := range h.Marks {
		if i := visible(mark.Turn); i >= 0 && mark.Seq >= r.target.Seq && h.Turns[i].From != "" {
			turn := h.Turns[i]
			gaps, last = append(gaps, gap{snapshot.ID(last), snapshot.ID(turn.From)}), cmp.Or(turn.To, turn.From)
		}
	}
	return append(gaps, gap{snapshot.ID(last), now})
}

// overwritten lists the files that the rewind would change, and that may have changed outside the job's turns.
func (r *rewinder) overwritten(now snapshot.ID) (paths []string, err error) {
	changed, interrupted := map[string]bool{}, r.history.Rewinding != nil
	for _, gap := range r.gaps(now) {
		differences, err := r.files.Differences(gap.from, gap.to)
		if err != nil {
			return nil, err
		}
		for _, c := range differences { // an interrupted rewind may have removed a file, and not yet put another in its place
			changed[c.Path] = !interrupted || c.New.Kind != snapshot.Absent
		}
	}
	planned, err := r.files.Changes(now, snapshot.ID(r.target.Tree))
	for _, c := range planned {
		if changed[c.Path] && (!interrupted || c.Old.Kind != snapshot.Dir) {
			paths = append(paths, c.Path)
		}
	}
	return paths, err
}
