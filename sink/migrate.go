package sink

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/cellshift/cellshift/trace/shard"
)

// legacyFiles held the state of a directory in the releases 16f2061 and fa4b997.
// The cursor is first: without it the other NATS files are ignored.
var legacyFiles = []string{".nats-cursor", ".nats-stored", ".newest", ".state", ".running", ".unsealed", ".acknowledged"}

type legacyOffset struct {
	shard.Mark
	Shard         string
	Done, Skipped bool
	Receipt       Receipt
}

func (o legacyOffset) hasPassed(id string) bool { return id < o.Shard || id == o.Shard && o.Done }

type legacyCursor struct {
	Stream                 string
	IncompleteShard        string `json:"doubted"`
	Acked, Safe, Inherited legacyOffset
	Spent, Awaited         []string
	Tracked                bool // false in 16f2061, which listed no shards
}

// migrate takes over the legacy files, which the next Save removes. It follows a scan.
func (d *Dir) migrate(root *os.Root) error {
	contents, modTimes := map[string][]byte{}, map[string]any{}
	for _, name := range legacyFiles {
		info, err := root.Lstat(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if contents[name], err = root.ReadFile(name); err != nil {
			return err
		}
		d.hasLegacyFiles, modTimes[name] = true, info.ModTime()
	}

	// The daemon's state has kept the keys of .state, and has one for each marker file.
	daemon := map[string]any{}
	_ = json.Unmarshal(contents[".state"], &daemon) // a damaged file has no losses to give
	isRunning := modTimes[".running"] != nil || modTimes[".unsealed"] != nil
	if len(daemon) > 0 || isRunning {
		d.header.Daemon, _ = json.Marshal(map[string]any{
			"losses": daemon["losses"], "tor": daemon["tor"], "failure": daemon["failure"],
			"running": isRunning, "acknowledged": modTimes[".acknowledged"],
		})
	}

	// A damaged cursor leaves every shard to be published, and a damaged list leaves them to be kept.
	var cursor legacyCursor
	var stored []string
	if json.Unmarshal(contents[".nats-cursor"], &cursor) == nil {
		_ = json.Unmarshal(contents[".nats-stored"], &stored)
		d.migrateCursor(cursor, stored, string(contents[".newest"]))
	}
	return nil
}

// migrateCursor takes the sorted list of stored shards, and the time stamp of the newest name.
func (d *Dir) migrateCursor(cursor legacyCursor, stored []string, newestStamp string) {
	d.header.Stream, d.header.Acked, d.header.Durable = cursor.Stream, cursor.Acked.Receipt, cursor.Safe.Receipt
	if !cursor.Tracked {
		cursor.Inherited = cursor.Acked
	}
	// Where names went backwards, those before the cursor include shards that it never saw.
	if newestStamp != "" && newestStamp+"." < cursor.Inherited.Shard {
		cursor.Inherited = legacyOffset{}
	}
	for _, id := range slices.Concat(stored, cursor.Spent, cursor.Awaited, []string{cursor.Acked.Shard}) {
		if d.byID[id] == nil && namePattern.MatchString(id+shard.Ext) {
			d.insert(id, false)
		}
	}
	d.UpdateAll(func(s *Shard) {
		_, isStored := slices.BinarySearch(stored, s.ID)
		_, isSpent := slices.BinarySearch(cursor.Spent, s.ID)
		isInherited, isCurrent := cursor.Inherited.hasPassed(s.ID), s.ID == cursor.Acked.Shard
		s.Progress = Progress{State: Pending}
		switch {
		case isStored || isSpent || isInherited || (isCurrent || s.ID == cursor.IncompleteShard) && cursor.Acked.hasPassed(s.ID):
			s.State = Acked
			if cursor.Safe.hasPassed(s.ID) {
				s.State = Stored
			}
			s.Imported = !isStored && !isSpent
		case !isCurrent:
			return
		}
		if isCurrent {
			s.Acked, s.Incomplete = cursor.Acked.Mark, cursor.Acked.Skipped
		}
		if s.ID == cursor.Safe.Shard {
			s.Durable = cursor.Safe.Mark
		}
		s.Incomplete = s.Incomplete || s.ID == cursor.IncompleteShard
		s.StreamSeq, s.AckedAt = cmp.Or(cursor.Acked.Receipt.Seq, cursor.Safe.Receipt.Seq), s.ModTime.Unix()
	})
}

func (d *Dir) removeLegacyFiles() error {
	if !d.hasLegacyFiles {
		return nil
	}
	for _, name := range legacyFiles {
		if err := d.handle.Load().root.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	d.hasLegacyFiles = false
	return nil
}
