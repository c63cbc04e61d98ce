// Package cellshift holds the files that `cellshift setup` installs beside the
// program. The API for traces is in the packages trace and shift.
package cellshift

import "embed"

// PackageFiles are what packaging/pack needs to make a Debian package, under their paths in the source.
//
//go:embed etc systemd packaging/debian packaging/pack
var PackageFiles embed.FS
