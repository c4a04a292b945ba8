package worker

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"

	"github.com/belay-harness/belay/internal/home"
	"github.com/belay-harness/belay/worker/profile"
)

// A daemon leaves a note of its profile and patches until it stops with no job
// unfinished. One that starts by itself, and is given none, goes by the note, so
// that a crash never takes jobs out from under the rules that they were started with.
func notePath(h home.Home) string { return h.Path("serving.json") }

func standard(source profile.Source) bool {
	return source.Profile == profile.Default && len(source.Patches) == 0
}

func inherit(source profile.Source) (profile.Source, error) {
	note, err := os.ReadFile(notePath(source.Home))
	if errors.Is(err, fs.ErrNotExist) || !standard(source) {
		return source, nil
	} else if err != nil {
		return source, err
	}
	inherited := profile.Source{Home: source.Home}
	err = json.Unmarshal(note, &inherited)
	return inherited, err
}

func leaveNote(source profile.Source) error {
	if standard(source) {
		return dropNote(source.Home)
	}
	note, err := json.Marshal(source)
	if err != nil {
		return err
	}
	return home.WriteFile(notePath(source.Home), note)
}

func dropNote(h home.Home) error {
	if err := os.Remove(notePath(h)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
