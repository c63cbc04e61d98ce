package config

import (
	"fmt"
	"slices"

	"github.com/BurntSushi/toml"

	"github.com/cellshift/cellshift/internal/setup"
	"github.com/cellshift/cellshift/sink"
)

// StateDir is the directory that the default unit gives the daemon.
const StateDir = "/var/lib/cellshift"

// PackagedDir is where the units look for their configs.
const PackagedDir = "/etc/cellshift"

// A Dir is a directory that the daemon writes to.
type Dir struct {
	Name   string // "exit" or "entry"
	Path   string
	Stream string // empty if it is not published
}

// Key returns the name of the setting that gives d's path.
func (d Dir) Key() string { return "shards." + d.Name + "_dir" }

// Dirs returns the exit and the entry directory.
func (c *Config) Dirs() []Dir {
	dirs := []Dir{{Name: "exit", Path: c.Shards.ExitDir}, {Name: "entry", Path: c.Shards.EntryDir}}
	if c.NATS.URL != "" {
		dirs[0].Stream, dirs[1].Stream = c.NATS.ExitStream, c.NATS.EntryStream
	}
	return dirs
}

// defaultPaths are where traces go if the config doesn't say. A study has its own,
// because a reader of unencrypted traces has no key, and would stop at the first sealed shard.
type defaultPaths struct{ exitDir, entryDir, exitStream, entryStream string }

func getDefaultPaths(root, mode string) defaultPaths {
	if mode == Study {
		return defaultPaths{root + "/study-exit", root + "/study-entry", "STUDY_EXIT", "STUDY_ENTRY"}
	}
	return defaultPaths{root + "/exit", root + "/entry", "EXIT", "ENTRY"}
}

// applyStudyDefaults gives a study its own directories and streams, for each key
// that the file leaves out. A study that has begun in the other defaults
// continues there, so that its subscribers get the rest of it.
func (c *Config) applyStudyDefaults(given []toml.Key, root string) {
	if c.Tor.Mode != Study {
		return
	}
	setDefault := func(key string, setting *string, value string) {
		if !slices.ContainsFunc(given, func(k toml.Key) bool { return foldKey(k) == key }) {
			*setting = value
		}
	}
	defaults, startStamp := getDefaultPaths(root, Study), c.Study.Start.Time().Format(sink.StampLayout)
	exit, shards, _ := sink.ReadDir(c.Shards.ExitDir) // a directory that can't be read is reported when it is opened
	hasBegun := slices.ContainsFunc(shards, func(s sink.Shard) bool { return s.IsSealed() && s.ID >= startStamp })
	if !hasBegun {
		setDefault("shards.exit_dir", &c.Shards.ExitDir, defaults.exitDir)
		setDefault("shards.entry_dir", &c.Shards.EntryDir, defaults.entryDir)
	}
	entry, _, _ := sink.ReadDir(c.Shards.EntryDir)
	if !hasBegun || c.NATS.ExitStream != "" && exit.Stream != c.NATS.ExitStream ||
		c.NATS.EntryStream != "" && entry.Stream != c.NATS.EntryStream {
		setDefault("nats.exit_stream", &c.NATS.ExitStream, defaults.exitStream)
		setDefault("nats.entry_stream", &c.NATS.EntryStream, defaults.entryStream)
	}
}

// PreviousModeDirs returns the default directories under root of the other kind
// of trace, if this config publishes and uses its own kind's.
func (c *Config) PreviousModeDirs(root string) []string {
	current, previous := getDefaultPaths(root, Consent), getDefaultPaths(root, Study)
	if c.Tor.Mode == Study {
		current, previous = previous, current
	}
	if c.Shards.ExitDir != current.exitDir || c.Shards.EntryDir != current.entryDir || c.NATS.URL == "" {
		return nil
	}
	return []string{previous.exitDir, previous.entryDir}
}

// CheckShardKindsUnmixed refuses to be the first to mix sealed and unencrypted shards
// in dir. A directory that isMixed already goes on being written and published.
func (c *Config) CheckShardKindsUnmixed(dir Dir, shards []sink.Shard) (isMixed bool, err error) {
	hasKind := map[bool]bool{}
	for i := range shards {
		if shards[i].IsPresent() {
			hasKind[shards[i].IsSealed()] = true
		}
	}
	isStudy := c.Tor.Mode == Study
	if hasKind[isStudy] || !hasKind[!isStudy] {
		return len(hasKind) == 2, nil
	}
	problem := dir.Path + " holds a study's sealed shards, and plain ones must be kept apart from them"
	if isStudy {
		problem = dir.Path + " holds plain shards, and a study's sealed ones must be kept apart from them"
	}
	return false, setup.New(problem, fmt.Sprintf("set %s to another directory, or move those shards away once NATS has them", dir.Key()))
}
