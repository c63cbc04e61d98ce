package cli

import "runtime/debug"

// Release is set by the linker in a packaged build.
var Release string

// version is the release, or else the version that Go made of the VCS stamp.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && Release == "" {
		return info.Main.Version
	}
	return Release
}

// commit is empty for a build with no VCS stamp.
func commit() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return ""
	}
	var revision, dirty string
	for _, setting := range info.Settings {
		switch {
		case setting.Key == "vcs.revision":
			revision = setting.Value[:min(len(setting.Value), 12)]
		case setting.Key == "vcs.modified" && setting.Value == "true":
			dirty = "+dirty"
		}
	}
	return revision + dirty
}
