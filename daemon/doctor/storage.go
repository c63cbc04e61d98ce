package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/sink"
	"github.com/cellshift/cellshift/sink/feed"
	"github.com/cellshift/cellshift/sink/stream"
)

func (d *doctor) checkDir(dir config.Dir) {
	name := dir.Name + "_dir"
	if !d.unit.mayWrite(dir.Path) {
		d.fail(name, fmt.Sprintf("the unit makes %s read-only for the service", dir.Path),
			fmt.Sprintf("set %s to a directory under %s, or add ReadWritePaths=%s with `systemctl edit %s`",
				dir.Key(), d.unit.state, filepath.Dir(dir.Path), d.unit.name))
		return
	}
	existing := sink.FindExisting(dir.Path)
	if d.unit != nil && within(dir.Path, d.unit.state) && !within(existing, d.unit.state) {
		d.pass(name, "%s will be made when the service starts", dir.Path)
		return
	}
	// The final dot makes a plain file an error.
	err := d.unit.as(func() error { return unix.Access(existing+"/.", unix.R_OK|unix.W_OK|unix.X_OK) })
	switch {
	case errors.Is(err, unix.ENOTDIR):
		d.fail(name, "a file is in the way of "+dir.Path, "move the file, or set "+dir.Key()+" to another directory")
	case err != nil:
		d.fail(name, fmt.Sprintf("cannot write to %s: %v", existing, err),
			fmt.Sprintf("make %s and give it to the daemon's user, or set %s to another directory", dir.Path, dir.Key()))
	case existing != dir.Path:
		d.pass(name, "%s will be made when the daemon starts", dir.Path)
	default:
		d.pass(name, "%s is writable", dir.Path)
	}
}

// checkShards says what a directory holds, and how much of it may be moved away.
func (d *doctor) checkShards(ctx context.Context, dir config.Dir) {
	header, shards, err := sink.ReadDir(dir.Path)
	if errors.Is(err, fs.ErrNotExist) || err != nil && d.Failures > 0 {
		return
	} else if err != nil {
		d.fail("shards", err.Error(), "run this as root, or as the daemon's user")
		return
	}
	shards = slices.DeleteFunc(shards, func(s sink.Shard) bool { return !s.IsPresent() })
	for i := range shards {
		d.shardBytes += shards[i].Size
	}
	if isMixed, err := d.cfg.CheckShardKindsUnmixed(dir, shards); err != nil {
		d.failWith("shards", err, "")
		return
	} else if isMixed {
		d.warn("shards", dir.Path+" holds both sealed and plain shards, so reading it takes the study's key",
			"move away those of one kind that `doctor --movable` lists; the sealed ones end in .age")
	}
	if count := len(shards); count > 0 {
		movable, _ := filterMovable(ctx, &d.cfg, dir, header, shards) // checkStreams reports a stream that does not answer
		d.pass("shards", "%d of the %d in %s are safe to move; --movable lists them", len(movable), count, dir.Path)
	}
}

// ListMovable returns the absolute paths of the shards that may be moved away: those
// that are finished and, if their directory is published, that the stream has now.
func ListMovable(ctx context.Context, cfg *config.Config) (paths []string, err error) {
	for _, dir := range cfg.Dirs() {
		header, shards, err := sink.ReadDir(dir.Path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", dir.Key(), err)
		}
		if shards, err = filterMovable(ctx, cfg, dir, header, shards); err != nil {
			return nil, fmt.Errorf("no shard is safe to move until NATS confirms that it has them: %w", err)
		}
		absolute, _ := filepath.Abs(dir.Path) // it fails only without a working directory
		for i := range shards {
			paths = append(paths, filepath.Join(absolute, shards[i].Name))
		}
	}
	return paths, nil
}

func filterMovable(ctx context.Context, cfg *config.Config, dir config.Dir, header sink.Header, shards []sink.Shard) ([]sink.Shard, error) {
	if to, isPublished := cfg.NATS.GetAddress(dir.Stream); isPublished {
		return feed.FilterStored(ctx, to, header, shards)
	}
	return slices.DeleteFunc(shards, func(s sink.Shard) bool { return !s.IsFinished() }), nil
}

// checkDisks reports on the fuller of the directories' disks.
func (d *doctor) checkDisks() {
	disk, path := d.cfg.MeasureFullerDisk()
	detail := fmt.Sprintf("%s free for %s, beyond a reserve of %s",
		config.FormatSize(disk.Available()), path, config.FormatSize(disk.Reserve))
	switch err := d.cfg.Shards.CheckSpace(d.shardBytes); {
	case path == "":
		d.skip("disk")
	case err != nil:
		d.failWith("disk", err, "")
	case disk.Available() < lowFreeBytes:
		d.warn("disk", "only "+detail, config.FreeSpaceHint)
	default:
		d.pass("disk", "%s", detail)
	}
}

func (d *doctor) checkStreams(ctx context.Context) {
	if d.cfg.NATS.URL == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 4*requestTimeout)
	defer cancel()
	err := d.cfg.CheckNATS(ctx)
	for _, dir := range d.cfg.Dirs() {
		if to, isPublished := d.cfg.NATS.GetAddress(dir.Stream); isPublished && err == nil {
			err = d.checkStreamLimits(ctx, to)
		}
	}
	if err != nil {
		d.failWith("stream", err, "start nats-server with JetStream, or correct nats.url; until then traces wait in the shards")
		return
	}
	d.pass("stream", "NATS lets the daemon in, and its streams are valid or yet to be created")
}

func (d *doctor) checkStreamLimits(ctx context.Context, to stream.Address) error {
	state, err := stream.Inspect(ctx, to, stream.Receipt{})
	if err != nil {
		return err
	}
	setting := "nats.keep_shards = false deletes them from the relay at once"
	if keepFor := time.Duration(d.cfg.NATS.KeepFor); keepFor > 0 {
		setting = fmt.Sprint("nats.keep_for deletes them from the relay after ", keepFor)
	}
	if state.MaxAge > 0 && d.cfg.NATS.DeletesShards() {
		d.warn("retention", fmt.Sprintf("the max_age of the stream %s removes traces after %v, and %s; they will then exist nowhere",
			to.Stream, state.MaxAge, setting), "have a subscriber store them, set max_age to 0, or keep the shards")
	}
	return d.cfg.CheckMessageSize(to.Stream, state.MaxMessageSize)
}
