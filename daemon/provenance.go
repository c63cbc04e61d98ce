package daemon

import (
	"context"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/internal/output"
)

// markDirs notes in the shard directories, which must be locked, which command
// and version now add to them. A failure is no reason not to record.
func markDirs(ctx context.Context, cfg config.Config, log *logger) {
	for _, dir := range []string{cfg.Shards.ExitDir, cfg.Shards.EntryDir} {
		if err := output.JobOf(ctx).MarkRecording(dir); err != nil {
			log.logErrorThrottled("a directory's provenance could not be written", err)
		}
	}
}
