package store

import "context"

// Record is a small value that every process on the store shares, and that belongs to no log.
type Record struct {
	Kind, Key string
	// Version is 0 for a record that does not exist. It grows with every write, and a key
	// never has the same one twice, even if it is deleted and made again.
	Version int64
	Value   []byte
}

// Records keeps records. A write survives power loss once it returns.
type Records interface {
	// Record returns a record, whose version is 0 if there is none.
	Record(ctx context.Context, kind, key string) (Record, error)
	// Records returns those of a kind, in the byte order of their keys.
	Records(ctx context.Context, kind string) ([]Record, error)
	// Put stores a record if the stored version is the one that it has, and returns
	// the new version. Otherwise the error is [ErrConflict].
	Put(context.Context, Record) (version int64, err error)
	// Delete deletes a record, if there is one. If that has another version, the error is [ErrConflict].
	Delete(context.Context, Record) error
}
