package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/belay-harness/belay/plugins/tools"
	"github.com/belay-harness/belay/plugins/tools/files/paths"
	"github.com/belay-harness/belay/session"
)

// commit replaces the file that the call's intent names, atomically and durably.
//
// An attempt stages its content, checks that it still holds the call, and only
// then renames. Whoever takes the call over says so in the log, and then removes
// what is staged. So a stale attempt either fails the check or has nothing to rename.
func commit(ctx context.Context, call *tools.Call, content []byte) error {
	dir, err := paths.MakeDir(filepath.Dir(call.Intent.Path))
	if err != nil {
		return err
	}
	defer dir.Close()
	name, staged := filepath.Base(call.Intent.Path), fmt.Sprint(stagePrefix(call), call.Attempt)
	defer func() { _ = dir.Remove(staged) }()
	unchanged := func() (snapshot, error) {
		file, err := take(dir.Open(name))
		if err == nil && file.digest != call.Intent.Before {
			err = errChanged
		}
		return file, err
	}
	file, err := unchanged()
	if err != nil {
		return err
	}
	if err := stage(dir, staged, content, file.info); err != nil {
		return err
	}
	if err := holds(ctx, call); err != nil {
		return err
	}
	if _, err := unchanged(); err != nil { // staging waits for the disk, and other programs do not
		return err
	}
	if err := dir.Rename(staged, name); err != nil {
		return err
	}
	return dir.Sync()
}

// stagePrefix begins the name of every file that an attempt at this call stages.
func stagePrefix(call *tools.Call) string {
	return ".belay-tmp-" + digest([]byte(call.Job.ID + " " + string(call.Key)))[:16] + "-"
}

// stage writes a file with the mode and owner of the one that it will replace, if there is one.
func stage(dir *paths.Dir, name string, content []byte, like fs.FileInfo) error {
	perm := fs.FileMode(0o666)
	if like != nil {
		perm = 0o600
	}
	file, err := dir.Create(name, perm)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Write(content); err != nil {
		return err
	}
	if like != nil {
		mode := like.Mode()
		if owner, ok := like.Sys().(*syscall.Stat_t); !ok || file.Chown(int(owner.Uid), int(owner.Gid)) != nil {
			mode = mode.Perm() // the file becomes ours, and must not run as us
		}
		if err := file.Chmod(mode); err != nil && !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
	}
	return file.Sync()
}

// holds returns an error unless this attempt is still the one that may finish the call.
func holds(ctx context.Context, call *tools.Call) error {
	err := call.Job.Update(ctx, func(s *session.State) ([]session.Data, error) {
		if now := s.Call(call.Key); now == nil || now.Result != nil || now.Attempt != call.Attempt {
			return nil, session.ErrStale
		}
		if s.Cancelling {
			return nil, session.ErrHeld
		}
		return nil, nil
	})
	if err != nil {
		return &tools.LogError{Err: err}
	}
	return nil
}

// settle stops every earlier attempt at the call, and returns the file as they durably left it.
func settle(call *tools.Call) (snapshot, error) {
	dir, err := paths.OpenDir(filepath.Dir(call.Intent.Path))
	if err != nil {
		return take(nil, nil, err)
	}
	defer dir.Close()
	for prefix := stagePrefix(call); ; {
		names, err := dir.Readdirnames(1024)
		if errors.Is(err, io.EOF) {
			break
		}
		for _, name := range names {
			if strings.HasPrefix(name, prefix) {
				err = errors.Join(err, dir.Remove(name))
			}
		}
		if err != nil {
			return snapshot{}, err
		}
	}
	if err := dir.Sync(); err != nil {
		return snapshot{}, err
	}
	return take(dir.Open(filepath.Base(call.Intent.Path)))
}
