package snapshot

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// dir is an open directory. What is done through it happens there, and follows no symlink.
type dir struct {
	*os.File
	fd int
}

func openRoot(path string) (dir, error) {
	d, err := dir{fd: unix.AT_FDCWD}.sub(path)
	if err != nil {
		return d, &os.PathError{Op: "open", Path: path, Err: err}
	}
	return d, nil
}

func (d dir) sub(name string) (dir, error) { return d.open(name, unix.O_RDONLY|unix.O_DIRECTORY) }

func (d dir) open(name string, flags int) (dir, error) {
	for {
		fd, err := unix.Openat(d.fd, name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC|unix.O_NOCTTY, 0o600)
		if err == nil {
			return dir{os.NewFile(uintptr(fd), name), fd}, nil
		} else if !errors.Is(err, unix.EINTR) {
			return dir{}, err
		}
	}
}

// file opens a regular file, and never waits on a pipe.
func (d dir) file(name string) (*os.File, os.FileInfo, error) {
	f, err := d.open(name, unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return nil, nil, err
	}
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		_ = f.Close()
		return nil, nil, unix.EINVAL
	}
	return f.File, info, nil
}

func (d dir) stat(name string) (stat unix.Stat_t, err error) {
	err = unix.Fstatat(d.fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	return stat, err
}

func modeOf(stat unix.Stat_t) uint32 { return uint32(stat.Mode) } //nolint:unconvert // it is 16 bits on macOS

func kindOf(stat unix.Stat_t) Kind {
	switch modeOf(stat) & unix.S_IFMT {
	case unix.S_IFREG:
		return File
	case unix.S_IFLNK:
		return Link
	case unix.S_IFDIR:
		return Dir
	}
	return Skipped
}
