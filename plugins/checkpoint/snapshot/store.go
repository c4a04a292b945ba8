// Package snapshot stores the files of a directory, compares them, and puts them back.
//
// Files and directories are stored once each, under a digest of their content. It runs no
// program, converts nothing, and follows no symlink.
package snapshot

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/klauspost/compress/s2"

	"github.com/belay-harness/belay/internal/home"
	"github.com/belay-harness/belay/internal/migrate"
)

// ID names a stored file or directory. The zero value is an empty directory.
type ID string

// With secure_delete, a removed job's files do not linger in free pages.
const pragmas = "_pragma=journal_mode(truncate)&_pragma=synchronous(full)&_pragma=cache_size(-16000)&_pragma=secure_delete(on)"

var migrations = []migrate.Step{migrate.SQL(`
PRAGMA auto_vacuum = full;
CREATE TABLE objects (id TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE pins (owner TEXT, tree TEXT, PRIMARY KEY (owner, tree)) WITHOUT ROWID;
CREATE TABLE latest (root TEXT PRIMARY KEY, tree TEXT NOT NULL) WITHOUT ROWID;`)}

// Store is one file of snapshots, which only one user at a time has open, in any process.
type Store struct {
	path string
	turn chan struct{}
	lock *flock.Flock
	db   *sql.DB

	has, get, put *sql.Stmt
}

// turns holds a channel for each path, so that those who wait in this process queue, and do not poll.
var turns sync.Map

// Open waits for the store at a path, and makes it if need be.
func Open(ctx context.Context, path string) (_ *Store, err error) {
	turn, _ := turns.LoadOrStore(path, make(chan struct{}, 1))
	s := &Store{path: path, turn: turn.(chan struct{}), lock: flock.New(path + ".lock")}
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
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
		&s.has: "SELECT count(*) FROM objects WHERE id = ?", &s.get: "SELECT data FROM objects WHERE id = ?", &s.put: "INSERT INTO objects VALUES (?, ?)",
	} {
		if *statement, err = s.db.Prepare(text); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Close lets the next user in.
func (s *Store) Close() {
	if s.db != nil {
		_ = s.db.Close() // whatever was to be kept has been committed
	}
	_ = s.lock.Close()
	<-s.turn
}

// atomically makes all of what change stores durable, or none of it.
func (s *Store) atomically(change func() error) error {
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

func (s *Store) write(data []byte) (ID, error) {
	sum := sha256.Sum256(data)
	id, n := hex.EncodeToString(sum[:idLength/2]), 0
	err := s.has.QueryRow(id).Scan(&n)
	if err == nil && n == 0 {
		_, err = s.put.Exec(id, s2.Encode(nil, data))
	}
	return ID(id), err
}

// Read returns a file's content, or a symlink's target.
func (s *Store) Read(id ID) ([]byte, error) {
	var data []byte
	if err := s.get.QueryRow(string(id)).Scan(&data); err != nil {
		return nil, fmt.Errorf("read %s from %s: %w", id, s.path, err)
	}
	return s2.Decode(nil, data)
}

func (s *Store) list(id ID) ([]Entry, error) {
	if id == "" {
		return nil, nil
	}
	data, err := s.Read(id)
	if err != nil {
		return nil, err
	}
	return decode(data)
}

// Share gives an owner all the snapshots that another has.
func (s *Store) Share(from, to string) error {
	_, err := s.db.Exec("INSERT OR IGNORE INTO pins SELECT ?, tree FROM pins WHERE owner = ?", to, from)
	return err
}

// Release removes what only this owner's snapshots hold, and the store itself if no owner is left.
func (s *Store) Release(owner string) error {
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
		entries, err := s.list(tree)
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

func (s *Store) ids(query, argument string) (ids []ID, err error) {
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
