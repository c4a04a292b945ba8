package local

import "golang.org/x/sys/unix"

// passThrough opens a directory that may be entered, even if it may not be listed.
const passThrough = unix.O_PATH
