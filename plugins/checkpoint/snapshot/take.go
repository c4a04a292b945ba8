package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/belay-harness/belay/plugins/files/ignore"
	"github.com/belay-harness/belay/plugins/files/local"
)

// Source is a directory to take a snapshot of. A limit of 0 is none.
type Source struct {
	Root       string   // absolute, with symlinks resolved
	Hidden     []string // paths to skip
	Refs       bool     // also store what the root's .git has checked out and staged, and its branches
	Tracked    []ID     // snapshots whose paths are stored even if they are now ignored
	Everything bool     // store .git and what is ignored too
	Histories  bool     // store each .git too
	Last       ID       // an earlier snapshot of it, for a store that does not remember one

	MaxFiles     int   // past this or MaxBytes, the snapshot fails before it has read a file
	MaxBytes     int64 // of all files together
	MaxFileBytes int64 // a larger file is omitted
}

// ErrLimit ends the error of a snapshot that a limit stopped.
var ErrLimit = errors.New("which is the limit")

// Taken is a snapshot.
type Taken struct {
	Tree ID
	// Omitted are the paths that were too large or could not be read.
	Omitted []string
}

const (
	maxDepth = 200
	// largest is about the most that SQLite holds in a value.
	largest = 900 << 20
)

// refs are the parts of a .git that [Source.Refs] stores. Its objects only grow, and need no storing.
var refs = []string{"HEAD", "index", "packed-refs", "refs"}

// InGit reports whether a path from the root is one that only [Source.Refs] stores.
func InGit(path string) bool { return strings.HasPrefix(path, ".git/") }

// Take stores a directory durably, for as long as its owner is not released. It skips .git, what git would ignore
// other than a .gitignore, and pipes, sockets and devices. It reads only the files that have changed since the last snapshot.
func (s *Store) Take(ctx context.Context, owner string, source Source) (Taken, error) {
	root, err := openRoot(source.Root)
	if err != nil {
		return Taken{}, err
	}
	defer root.Close()
	t := &taker{Source: source, store: s, began: time.Now(), listed: map[ID][]Entry{}}
	disk := local.Disk{}
	nodes, err := t.scan(ctx, root, source.Root, rules{Rules: ignore.Inherited(disk, source.Root, source.Root), index: ignore.IndexOf(disk, source.Root)}, 0)
	if err != nil {
		return Taken{}, err
	}
	err = s.commit(owner, source, func(last ID) (_ ID, err error) {
		t.Tree, err = t.keep(ctx, root, source.Root, nodes, last)
		return t.Tree, err
	})
	return t.Taken, err
}

type taker struct {
	Source
	Taken
	store *Store
	began time.Time
	files int
	bytes int64

	listed map[ID][]Entry // the directories of [Source.Tracked] that have been read
}

type node struct {
	Entry
	children []node
}

// rules say what is ignored in a directory.
type rules struct {
	*ignore.Rules
	index       *ignore.Index
	trackedOnly bool // the directory itself is ignored
	inGit       bool
}

func (t *taker) omit(e *Entry, path string) {
	*e, t.Omitted = Entry{Name: e.Name, Kind: Omitted}, append(t.Omitted, strings.TrimPrefix(path, t.Root+"/"))
}

// tracks reports whether a path is stored although it is ignored.
func (t *taker) tracks(index *ignore.Index, path string, e Entry) (bool, error) {
	if e.Name == ".gitignore" || index.Tracks(path, e.Kind == Dir) {
		return true, nil
	}
	for _, tree := range t.Tracked {
		found := Entry{Kind: Dir, ID: tree}
		for name := range strings.SplitSeq(strings.TrimPrefix(path[len(t.Root):], "/"), "/") {
			entries, read := t.listed[found.inside()]
			if !read {
				var err error
				if entries, err = t.store.list(found.inside()); err != nil {
					return false, err
				}
				t.listed[found.inside()] = entries
			}
			found = find(entries, name)
		}
		if found.Kind.Stored() {
			return true, nil
		}
	}
	return false, nil
}

// scan lists what is to be stored, and reads none of it.
func (t *taker) scan(ctx context.Context, d dir, path string, r rules, depth int) (nodes []node, err error) {
	names, err := d.Readdirnames(-1)
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", path, err)
	}
	slices.Sort(names)
	if slices.Contains(names, ".git") {
		r = rules{Rules: ignore.Excludes(local.Disk{}, path), index: ignore.IndexOf(local.Disk{}, path)}
	}
	if slices.Contains(names, ".gitignore") {
		r.Rules = r.With(path, ignore.Text(d.file(".gitignore")))
	}
	for _, name := range names {
		stat, err := d.stat(name)
		if errors.Is(err, fs.ErrNotExist) || name == draft {
			continue
		}
		child, n := strings.TrimSuffix(path, "/")+"/"+name, node{Entry: Entry{Name: name, Kind: kindOf(stat)}}
		below := r
		below.trackedOnly = r.trackedOnly || r.Ignored(child, n.Kind == Dir)
		ownGit := t.Refs && depth == 0 && name == ".git" && n.Kind == Dir
		if ownGit {
			below = rules{inGit: true}
		}
		if t.Histories && name == ".git" && !below.trackedOnly {
			below = rules{} // no ignore rule reaches into it
		}
		wanted := !below.trackedOnly || t.Everything
		if !wanted {
			var failure error
			if wanted, failure = t.tracks(r.index, child, n.Entry); failure != nil {
				return nil, failure
			}
		}
		switch {
		case strings.EqualFold(name, ".git") && !ownGit && !t.Everything && !t.Histories, r.inGit && depth == 1 && !slices.Contains(refs, name),
			slices.Contains(t.Hidden, child), !wanted:
			n.Kind = Skipped
		case err != nil || depth > maxDepth || n.Kind == File && stat.Size > cmp.Or(t.MaxFileBytes, largest):
			t.omit(&n.Entry, child)
			n.stamp = uint64(stat.Size ^ stat.Mtim.Nano())
		case n.Kind == Dir:
			sub, err := d.sub(name)
			if n.Mode = modeOf(stat) &^ unix.S_IFMT; err != nil {
				t.omit(&n.Entry, child)
				break
			}
			n.children, err = t.scan(ctx, sub, child, below, depth+1)
			if _ = sub.Close(); err != nil {
				return nil, err
			}
		case n.Kind == File:
			n.Mode, n.stamp, t.bytes = modeOf(stat)&^unix.S_IFMT, t.stamp(stat), t.bytes+stat.Size
		}
		nodes = append(nodes, n)
		switch t.files++; {
		case t.MaxFiles > 0 && t.files > t.MaxFiles:
			return nil, fmt.Errorf("%s holds more than %s files, %w", t.Root, humanize.Comma(int64(t.MaxFiles)), ErrLimit)
		case t.MaxBytes > 0 && t.bytes > t.MaxBytes:
			return nil, fmt.Errorf("%s holds more than %s, %w", t.Root, humanize.IBytes(uint64(t.MaxBytes)), ErrLimit)
		}
	}
	return nodes, context.Cause(ctx)
}

func (t *taker) stamp(stat unix.Stat_t) uint64 {
	tick := 50 * time.Millisecond // within one tick of the file system's clock, a file could change again unseen
	if stat.Ctim.Nsec%int64(10*time.Millisecond) == 0 {
		tick = 3 * time.Second
	}
	if t.began.Sub(time.Unix(stat.Ctim.Unix())) < tick {
		return 0
	}
	var data []byte
	for _, n := range []int64{stat.Size, int64(stat.Ino), stat.Mtim.Nano(), stat.Ctim.Nano()} {
		data = binary.BigEndian.AppendUint64(data, uint64(n))
	}
	sum := fnv.New64a()
	_, _ = sum.Write(data)
	return sum.Sum64()
}

// keep stores a scanned directory, given how it was last stored.
func (t *taker) keep(ctx context.Context, d dir, path string, nodes []node, last ID) (ID, error) {
	known, err := t.store.list(last)
	if err != nil {
		return "", err
	}
	entries := make([]Entry, 0, len(nodes))
	for _, n := range nodes {
		var unreadable error
		switch old := find(known, n.Name); {
		case n.Kind.unknown():
		case n.Kind == File && old.Kind == File && n.stamp != 0 && n.stamp == old.stamp:
			n.ID = old.ID
		case n.Kind == Dir:
			var sub dir
			if sub, unreadable = d.sub(n.Name); unreadable == nil {
				n.ID, err = t.keep(ctx, sub, path+"/"+n.Name, n.children, old.inside())
				_ = sub.Close()
			}
		default:
			var data []byte
			if data, unreadable = t.content(d, n.Entry); unreadable == nil {
				n.ID, err = t.store.write(data, old.ID)
			}
		}
		if err := cmp.Or(err, context.Cause(ctx)); err != nil {
			return "", err
		}
		if errors.Is(unreadable, fs.ErrNotExist) {
			continue
		} else if unreadable != nil {
			t.omit(&n.Entry, path+"/"+n.Name)
		}
		entries = append(entries, n.Entry)
	}
	if last != "" && slices.Equal(entries, known) {
		return last, nil
	}
	return t.store.write(encode(entries), last)
}

func (t *taker) content(d dir, e Entry) ([]byte, error) {
	if e.Kind == Link {
		target := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(d.fd, e.Name, target)
		return target[:max(n, 0)], err
	}
	file, info, err := d.file(e.Name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	limit := cmp.Or(t.MaxFileBytes, largest)
	data := bytes.NewBuffer(make([]byte, 0, min(info.Size(), limit)+bytes.MinRead))
	if n, err := data.ReadFrom(io.LimitReader(file, limit+1)); err != nil || n > limit {
		return nil, cmp.Or(err, error(unix.EFBIG))
	}
	return data.Bytes(), nil
}
