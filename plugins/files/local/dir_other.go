//go:build !linux

package local

import "golang.org/x/sys/unix"

const passThrough = unix.O_RDONLY
