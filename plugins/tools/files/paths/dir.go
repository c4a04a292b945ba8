package paths

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Reasons for which something that exists is not opened.
var (
	ErrDirectory = errors.New("it is a directory")
	ErrSpecial   = errors.New("it is not a regular file, but a pipe, socket or device")
	ErrSymlink   = errors.New("a symlink is in the way")
)

// Dir is an open directory. What is done through it happens there, whatever
// becomes of its path, and never follows a symlink.
type Dir struct {
	*os.File
	fd int
}

// OpenDir opens a resolved path. It fails if any part has since become a symlink.
func OpenDir(path string) (*Dir, error) { return descend(path, false) }

// MakeDir is [OpenDir], but durably creates the parts that are missing.
func MakeDir(path string) (*Dir, error) { return descend(path, true) }

func descend(path string, create bool) (*Dir, error) {
	fd, err := openAt(unix.AT_FDCWD, "/", passThrough|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(fd) }()
	for part := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		next, err := openAt(fd, part, passThrough|unix.O_DIRECTORY, 0)
		if create && errors.Is(err, fs.ErrNotExist) {
			if err = makeAt(fd, part); err == nil {
				next, err = openAt(fd, part, passThrough|unix.O_DIRECTORY, 0)
			}
		}
		if err != nil {
			return nil, err
		}
		_ = unix.Close(fd)
		fd = next
	}
	return (&Dir{fd: fd}).Sub(".")
}

func makeAt(fd int, name string) error {
	if err := unix.Mkdirat(fd, name, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	parent, err := (&Dir{fd: fd}).Sub(".")
	if err != nil {
		return err
	}
	return errors.Join(parent.Sync(), parent.Close())
}

func openAt(dir int, name string, flags int, mode uint32) (int, error) {
	for {
		fd, err := unix.Openat(dir, name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC|unix.O_NOCTTY, mode)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) && kindAt(dir, name) == unix.S_IFLNK {
			err = ErrSymlink
		}
		return fd, err
	}
}

// kindAt returns an entry's file type, or 0 if that cannot be had.
func kindAt(dir int, name string) uint32 {
	var stat unix.Stat_t
	_ = unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	return uint32(stat.Mode) & unix.S_IFMT //nolint:unconvert // it is 16 bits on macOS
}

// Sub opens a directory in d.
func (d *Dir) Sub(name string) (*Dir, error) {
	fd, err := openAt(d.fd, name, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	return &Dir{os.NewFile(uintptr(fd), name), fd}, nil
}

// Open opens a regular file in d for reading. It never waits on a pipe.
func (d *Dir) Open(name string) (*os.File, fs.FileInfo, error) {
	switch kindAt(d.fd, name) {
	case unix.S_IFIFO, unix.S_IFSOCK, unix.S_IFCHR, unix.S_IFBLK:
		return nil, nil, ErrSpecial // even opening one can have an effect
	}
	fd, err := openAt(d.fd, name, unix.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	file := os.NewFile(uintptr(fd), name)
	info, err := file.Stat()
	switch {
	case err != nil:
	case info.IsDir():
		err = ErrDirectory
	case !info.Mode().IsRegular():
		err = ErrSpecial
	default:
		return file, info, nil
	}
	_ = file.Close()
	return nil, nil, err
}

// Create makes a file that did not exist.
func (d *Dir) Create(name string, perm fs.FileMode) (*os.File, error) {
	fd, err := openAt(d.fd, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, uint32(perm))
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// Sync makes changes to d's entries durable, on any file system that has a way to.
func (d *Dir) Sync() error {
	if err := d.File.Sync(); !errors.Is(err, unix.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

// Rename replaces one entry of d with another, in one step.
func (d *Dir) Rename(from, to string) error { return unix.Renameat(d.fd, from, d.fd, to) }

// Remove removes a file, if it is there.
func (d *Dir) Remove(name string) error {
	if err := unix.Unlinkat(d.fd, name, 0); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Open is [Dir.Open] for a resolved path.
func Open(path string) (*os.File, fs.FileInfo, error) {
	dir, err := OpenDir(filepath.Dir(path))
	if err != nil {
		return nil, nil, err
	}
	defer dir.Close()
	return dir.Open(filepath.Base(path))
}
