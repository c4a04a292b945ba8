// Package snapshot stores the files of a directory, compares them, and puts them back.
//
// Files and directories are stored once each, under a digest of their content. It runs no
// program, converts nothing, and follows no symlink.
package snapshot

import (
	"crypto/sha256"
	"encoding/hex"

	"github.com/belay-harness/belay/internal/turnstile"
)

// ID names a stored file or directory. The zero value is an empty directory.
type ID string

// Store is snapshots, which only one user at a time has open in a process.
type Store struct{ backend }

// backend is where they are kept.
type backend interface {
	// Close lets the next user in.
	Close()
	// Share gives an owner all the snapshots that another has.
	Share(from, to string) error
	// Release removes what only this owner's snapshots hold.
	Release(owner string) error

	put(ID, []byte) error
	get(id ID, directory bool) ([]byte, error)
	// commit calls keep, with a stored snapshot of the source or "", and makes all that it put durable.
	commit(owner string, source Source, keep func(last ID) (ID, error)) error
}

// turns has those who wait for a store in this process queue, and not poll.
var turns turnstile.Set

// write stores data, unless that is what a stored id already stands for.
func (s *Store) write(data []byte, stored ID) (ID, error) {
	sum := sha256.Sum256(data)
	id := ID(hex.EncodeToString(sum[:idLength/2]))
	if id == stored {
		return id, nil
	}
	return id, s.put(id, data)
}

// Read returns a file's content, or a symlink's target.
func (s *Store) Read(id ID) ([]byte, error) { return s.get(id, false) }

func (s *Store) list(id ID) ([]Entry, error) {
	if id == "" {
		return nil, nil
	}
	data, err := s.get(id, true)
	if err != nil {
		return nil, err
	}
	return decode(data)
}
