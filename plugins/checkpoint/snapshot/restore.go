package snapshot

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/belay-harness/belay/plugins/files/ignore"
	"github.com/belay-harness/belay/plugins/journal"
)

// draft is the name under which a file is written before it takes its own.
const draft = ".belay-restoring"

// Restored is what came of a restore.
type Restored struct {
	Changed int      // files and symlinks
	Left    []string // paths that may differ from the snapshot, because they are not stored now or were not then
	Lost    []string // paths that have been deleted, and that the snapshot does not hold
	Failed  []string // each a path, and why it could not be restored
}

// Restore takes a directory from one snapshot, of how it stands, to another. It touches nothing that
// either skipped or omitted, and removes nothing that the second one's .gitignore files name. If it is
// interrupted, the same call finishes it. Once it returns, what it did is durable.
func (s *Store) Restore(root string, from, to ID) (Restored, error) {
	return s.restore(root, from, to, true)
}

// Copy writes a snapshot's files to a directory, and does not wait for the disk.
func (s *Store) Copy(root string, tree ID) error {
	done, err := s.restore(root, "", tree, false)
	if err == nil && len(done.Failed) > 0 {
		return fmt.Errorf("write to %s: %s", root, done.Failed[0])
	}
	return err
}

// Gaps lists the paths of which a snapshot holds only the name.
func (s *Store) Gaps(tree ID) (paths []string, err error) {
	changes, err := s.Differences("", tree)
	for _, change := range changes {
		if change.New.Kind.unknown() {
			paths = append(paths, change.Path)
		}
	}
	return paths, err
}

func (s *Store) restore(root string, from, to ID, durable bool) (Restored, error) {
	d, err := openRoot(root)
	if err != nil {
		return Restored{}, err
	}
	defer d.Close()
	r := &restorer{store: s, durable: durable}
	err = r.directory(d, "/", from, to, nil)
	return r.Restored, err
}

type restorer struct {
	Restored
	store   *Store
	durable bool
}

func (r *restorer) directory(d dir, at string, from, to ID, rules *ignore.Rules) error {
	pairs, err := r.store.pairs(from, to)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(pairs, func(p [2]Entry) bool { return p[1].Name == ".gitignore" && p[1].Kind == File }); i >= 0 {
		text, err := r.store.Read(pairs[i][1].ID)
		if err != nil {
			return err
		}
		rules = rules.With(at, string(text))
	}
	if at == "/.git" {
		rules = nil
	}
	// A new directory that has to stay, such as .venv, keeps the rules that hide what is left in it.
	stays := to == "" && slices.ContainsFunc(pairs, func(p [2]Entry) bool { return p[0].Kind == Skipped })
	_ = unix.Unlinkat(d.fd, draft, 0)
	for _, pair := range pairs { // a name that goes comes before one that is new, which may differ only in case
		old, want, child := pair[0], pair[1], path.Join(at, pair[0].Name)
		switch {
		case old.Same(want) && old.ID == want.ID, InGit(child[1:]) && (old.Kind == Skipped || want.Kind == Skipped):
		case old.Kind == Absent && want.Kind.unknown():
			r.Lost = append(r.Lost, child[1:])
		case old.Kind.unknown() || want.Kind.unknown(), stays && old.Name == ".gitignore", want.Kind == Absent && rules.Ignored(child, old.Kind == Dir):
			r.Left = append(r.Left, child[1:])
		default:
			if err := r.entry(d, child, old, want, rules); errors.As(err, new(*journal.StoreError)) { // it is no fault of this path's
				return err
			} else if err != nil {
				r.Failed = append(r.Failed, fmt.Sprintf("%s: %v", child[1:], err))
			}
		}
	}
	if r.durable {
		_ = d.Sync() // not every file system can
	}
	return nil
}

func (r *restorer) entry(d dir, at string, old, want Entry, rules *ignore.Rules) error {
	name, now := old.Name, Absent
	if stat, err := d.stat(name); err == nil {
		now = kindOf(stat)
	}
	if (old.Kind == File || old.Kind == Link || want.Kind == File || want.Kind == Link) && !InGit(at[1:]) {
		r.Changed++
	}
	switch {
	case now == Dir && want.Kind != Dir:
		if err := r.descend(d, at, old, want, rules); err != nil {
			return err
		}
		if err := unix.Unlinkat(d.fd, name, unix.AT_REMOVEDIR); errors.Is(err, fs.ErrExist) && want.Kind == Absent {
			return nil // it holds something that is ignored
		} else if err != nil {
			return err
		}
	case now != Dir && now != Absent && (want.Kind == Dir || want.Kind == Absent):
		if err := unix.Unlinkat(d.fd, name, 0); err != nil {
			return err
		}
	}
	switch want.Kind {
	case Absent:
		return nil
	case Dir:
		if err := unix.Mkdirat(d.fd, name, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		return r.descend(d, at, old, want, rules)
	}
	data, err := r.store.Read(want.ID)
	if err == nil && want.Kind == Link {
		err = unix.Symlinkat(string(data), d.fd, draft)
	} else if err == nil {
		err = r.write(d, data, want.Mode)
	}
	if err == nil { // a rename, so that a hard link to the old file is not written through either
		err = unix.Renameat(d.fd, draft, d.fd, name)
	}
	if err != nil {
		_ = unix.Unlinkat(d.fd, draft, 0)
	}
	return err
}

// descend restores what a directory holds, also if it is read-only, and then its mode.
func (r *restorer) descend(d dir, at string, old, want Entry, rules *ignore.Rules) error {
	sub, err := d.sub(old.Name)
	if err != nil {
		return err
	}
	defer sub.Close()
	var stat unix.Stat_t
	if err := unix.Fstat(sub.fd, &stat); err != nil {
		return err
	}
	mode := modeOf(stat) &^ unix.S_IFMT
	now := mode
	if now&0o700 != 0o700 && unix.Fchmod(sub.fd, now|0o700) == nil {
		now |= 0o700
	}
	if want.Kind == Dir {
		mode = want.Mode
	}
	if err := r.directory(sub, at, old.inside(), want.inside(), rules); err != nil || mode == now {
		return err
	}
	return unix.Fchmod(sub.fd, mode)
}

func (r *restorer) write(d dir, data []byte, mode uint32) error {
	file, err := d.open(draft, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return err
	}
	if _, err = file.Write(data); err == nil {
		err = unix.Fchmod(file.fd, mode)
	}
	if err == nil && r.durable {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}
