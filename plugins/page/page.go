// Package page serves the web page.
package page

import "github.com/belay-harness/belay/kernel"

// Plugin serves the page.
var Plugin = kernel.Define("page", kernel.NoConfig{}, func(*kernel.Context, kernel.NoConfig) error { return nil })
