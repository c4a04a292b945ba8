// Package configs holds the profiles and bundles that ship inside the binary.
package configs

import "embed"

// FS has profiles/NAME.yaml and bundles/NAME.yaml.
//
//go:embed profiles bundles
var FS embed.FS
