//go:build !linux

package jsvm

import "os"

func self() (string, error) { return os.Executable() }

// confine leaves the limit to [watch], since macOS does not enforce one on addresses.
func confine(uint64) error { return nil }
