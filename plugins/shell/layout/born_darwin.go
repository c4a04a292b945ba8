package layout

import "syscall"

// born is when a file was made, in nanoseconds.
func born(_ string, stat *syscall.Stat_t) int64 { return stat.Birthtimespec.Nano() }
