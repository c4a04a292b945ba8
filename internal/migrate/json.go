package migrate

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// ReadJSON decodes a file that gives its format as "format", and refuses one that is past most. If there is
// no such file, it leaves into as it is. remedy is what to do about one that cannot be read.
func ReadJSON[T any](path string, most int, into *T, remedy string) error {
	var stamp struct{ Format int }
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &stamp) // first, since a later format may not fit a T
	}
	if stamp.Format > most {
		return &TooNewError{Path: path, Format: stamp.Format, Most: most}
	}
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("read %s (%s): %w", path, remedy, err)
	}
	return nil
}
