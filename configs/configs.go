// Package configs holds the profiles, bundles and presets that ship inside the binary.
package configs

import "embed"

// FS has profiles/NAME.yaml, bundles/NAME.yaml and presets/NAME.yaml.
//
//go:embed profiles bundles presets
var FS embed.FS
