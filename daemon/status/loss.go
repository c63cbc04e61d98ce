package status

import (
	"github.com/cellshift/cellshift/daemon/config"
)

const (
	rebuildTorHint  = "rebuild tor with `cellshift build-tor`"
	acknowledgeHint = "then `doctor --acknowledge` clears this"
)

// A LossKind is one way in which traces are lost that an operator should hear of.
type LossKind struct {
	Name, Problem, Fix string
	// RequiresAck says that the loss can still be repaired, so time doesn't clear it.
	RequiresAck bool
}

// LossKinds lists them all, in the order that reports give them.
var LossKinds = []LossKind{
	{
		Name: "unclean_stop", Problem: "the daemon did not stop cleanly, so its open circuits and the traces in its memory are lost",
		Fix: "look in the system's log for a kill, a lack of memory or a power cut",
	},
	{
		Name: "unheard", Problem: "circuits went unheard, since tor would have recorded them while no daemon was attached",
		Fix: "keep the daemon running, and load those pages again if they were your own",
	},
	{"tor_backlog", "tor left circuits unrecorded because a controller fell behind", "give this daemon more CPU", false},
	{"interrupted", "open circuits were lost because tor hung or its control connection failed", "look in tor's log for the cause", false},
	{"damaged_shard", "unfinished shards were damaged, and only their start is recovered", "the log names each; check the disk", false},
	{
		Name: "missing_shard", RequiresAck: true,
		Problem: "shards were taken away before NATS had all of them, or NATS has since lost them",
		Fix:     "the log names each: put it back, and it is published; move only what `doctor --movable` lists",
	},
	{
		Name: "partial_shard", RequiresAck: true,
		Problem: "shards are damaged or hold a trace that is too large, so NATS has only part of them",
		Fix:     "the log says why, and the shards are kept",
	},
	{
		Name: "unsafe_stream", RequiresAck: true,
		Problem: "a stream's settings became unsafe, so it may have dropped traces that it had taken",
		Fix:     "correct them, and what it dropped is published again from the shards",
	},
	{"memory", "dropped circuits at the memory cap", "raise collector.max_memory, or lower tor's CellTraceMaxCells", false},
	{"slow_disk", "dropped traces because the disk is not keeping up", "put the shards on a faster one", false},
	{"write_failed", "dropped traces that could not be written", "the log says why", false},
	{"disk_cap", "dropped traces at shards.max_disk", "raise it, or " + config.FreeSpaceHint, false},
	{"disk_reserve", "dropped traces at shards.reserve", config.FreeSpaceHint, false},
	{"gap", "dropped traces with missing cells", "tor drops cells when this daemon falls behind, so give it more CPU", false},
	{"forbidden", "dropped circuits that tor must not report in this mode", rebuildTorHint, false},
	{"malformed", "dropped circuits whose events broke the protocol", rebuildTorHint, false},
	{"malformed_line", "ignored malformed lines from the control port", rebuildTorHint, false},
	{"entry_lost", "shifted traces could not be written", "`cellshift move` makes them from the exit shards", false},
	{"unshiftable", "traces that have an RTT could not be shifted", "`cellshift move` on the exit shards says why", false},
}
