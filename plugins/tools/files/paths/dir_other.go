//go:build !linux

package paths

import "golang.org/x/sys/unix"

const passThrough = unix.O_RDONLY
