package snapshot

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/klauspost/compress/s2"

	"github.com/belay-harness/belay/internal/home"
	"github.com/belay-harness/belay/internal/migrate"
)

// With secure_delete, a removed job's files do not linger in free pages.
const pragmas = "_pragma=journal_mode(truncate)&_pragma=synchronous(full)&_pragma=cache_size(-16000)&_pragma=secure_delete(on)"

var migrations = []migrate.Step{migrate.SQL(`
PRAGMA auto_vacuum = full;
CREATE TABLE objects (id TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE pins (owner TEXT, tree TEXT, PRIMARY KEY (owner, tree)) WITHOUT ROWID;
CREATE TABLE latest (root TEXT PRIMARY KEY, tree TEXT NOT NULL) WITHOUT ROWID;`)}

// disk is one file of snapshots, which only one user at a time has open, in any process.
type disk struct {
	path  string
	leave func()
	lock  *flock.Flock
	db    *sql.DB

	has, find, insert *sql.Stmt
}

// Open waits for the store at a path, and makes it if need be.
func Open(ctx context.Context, path string) (_ *Store, err error) {
	s := &disk{path: path, lock: flock.New(path + ".lock")}
	if s.leave, err = turns.Take(ctx, path); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	// The last user may remove the lock's file, and a lock on a removed file excludes nobody.
	for held := false; !held; {
		if _, err := s.lock.TryLockContext(ctx, 2*time.Millisecond); err != nil {
			return nil, err
		}
		locked, _ := s.lock.Stat()
		named, _ := os.Stat(s.lock.Path())
		if held = os.SameFile(locked, named); !held {
			_ = s.lock.Unlock()
		}
	}
	_, missing := os.Stat(path)
	if err := migrate.File(ctx, path, migrations); err != nil {
		return nil, err
	}
	if missing != nil {
		if err := home.SyncDir(filepath.Dir(filepath.Dir(path))); err != nil {
			return nil, err
		}
	}
	source := url.URL{Scheme: "file", Path: path, RawQuery: pragmas}
	if s.db, err = sql.Open("sqlite", source.String()); err != nil {
		return nil, err
	}
	s.db.SetMaxOpenConns(1) // so that a transaction covers the prepared statements
	for statement, text := range map[**sql.Stmt]string{
		&s.has: "SELECT count(*) FROM objects WHERE id = ?", &s.find: "SELECT data FROM objects WHERE id = ?", &s.insert: "INSERT INTO objects VALUES (?, ?)",
	} {
		if *statement, err = s.db.Prepare(text); err != nil {
			return nil, err
		}
	}
	return &Store{s}, nil
}

func (s *disk) Close() {
	if s.db != nil {
		_ = s.db.Close() // whatever was to be kept has been committed
	}
	_ = s.lock.Close()
	s.leave()
}

// atomically makes all of what change stores durable, or none of it.
func (s *disk) atomically(change func() error) error {
	_, err := s.db.Exec("BEGIN")
	if err == nil {
		err = change()
	}
	if err == nil {
		_, err = s.db.Exec("COMMIT")
	}
	if err != nil {
		_, _ = s.db.Exec("ROLLBACK")
	}
	return err
}

func (s *disk) put(id ID, data []byte) error {
	var n int
	err := s.has.QueryRow(string(id)).Scan(&n)
	if err == nil && n == 0 {
		_, err = s.insert.Exec(string(id), s2.Encode(nil, data))
	}
	return err
}

func (s *disk) get(id ID, _ bool) (data []byte, err error) {
	if err := s.find.QueryRow(string(id)).Scan(&data); err != nil {
		return nil, fmt.Errorf("read %s from %s: %w", id, s.path, err)
	}
	return s2.Decode(nil, data)
}

func (s *disk) commit(owner string, source Source, keep func(last ID) (ID, error)) error {
	return s.atomically(func() error {
		latest, err := s.ids("SELECT tree FROM latest WHERE root = ?", source.Root)
		if err != nil {
			return err
		}
		tree, err := keep(cmp.Or(latest...))
		if err == nil && tree != cmp.Or(latest...) {
			_, err = s.db.Exec("REPLACE INTO latest VALUES (?, ?)", source.Root, string(tree))
		}
		if err == nil {
			_, err = s.db.Exec("INSERT OR IGNORE INTO pins VALUES (?, ?)", owner, string(tree))
		}
		return err
	})
}

func (s *disk) Share(from, to string) error {
	_, err := s.db.Exec("INSERT OR IGNORE INTO pins SELECT ?, tree FROM pins WHERE owner = ?", to, from)
	return err
}

func (s *disk) Release(owner string) error {
	trees, err := s.ids("SELECT DISTINCT tree FROM pins WHERE owner != ?", owner)
	if err != nil {
		return err
	}
	if len(trees) == 0 {
		_ = os.Remove(s.path + "-journal")
		return errors.Join(os.Remove(s.path), os.Remove(s.lock.Path()))
	}
	live, listed := map[ID]bool{}, map[ID]bool{} // apart, since a file may hold the same bytes as a directory
	for len(trees) > 0 {
		tree := trees[0]
		if trees = trees[1:]; listed[tree] {
			continue
		}
		live[tree], listed[tree] = true, true
		entries, err := (&Store{s}).list(tree)
		if err != nil {
			return err
		}
		for _, e := range entries {
			if live[e.ID] = true; e.Kind == Dir {
				trees = append(trees, e.ID)
			}
		}
	}
	return s.atomically(func() error {
		all, err := s.ids("SELECT id FROM objects WHERE id != ?", "")
		for _, id := range all {
			if err == nil && !live[id] {
				_, err = s.db.Exec("DELETE FROM objects WHERE id = ?", string(id))
			}
		}
		if err == nil {
			_, err = s.db.Exec("DELETE FROM pins WHERE owner = ?; DELETE FROM latest WHERE tree NOT IN (SELECT tree FROM pins)", owner)
		}
		return err
	})
}

func (s *disk) ids(query, argument string) (ids []ID, err error) {
	rows, err := s.db.Query(query, argument)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var id ID
		if err := rows.Scan(&id); err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	return ids, rows.Err()
}
