package pipeline

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/cellshift/cellshift/trace"
	"github.com/cellshift/cellshift/trace/shard"
)

var shardExtensions = []string{shard.Ext, shard.OpenExt, shard.SealedExt}

var shardFormat = &format{
	name: "shards", extensions: shardExtensions, normalizes: true,
	sniff: func(head []byte) bool { return shard.Sniff(head) || shard.IsSealed(head) },
	open:  openShard, openDirectory: queueShards, checkMember: checkShardMember,
	create: func(w io.Writer, _ string, _ WriteOptions) trace.Writer { return shard.NewWriter(w) },
}

func checkShardMember(path string) error {
	if !hasExtension(path, shardExtensions...) {
		return fmt.Errorf("it is a shard under another name; rename it to end in %s, or move it out", shard.Ext)
	}
	return checkTopLevel(path)
}

func checkTopLevel(path string) error {
	if strings.ContainsRune(path, filepath.Separator) {
		return errors.New("this format is not read from subdirectories; name the directory to read, or join several with merge")
	}
	return nil
}

// queueShards has in open the shards one after another.
func queueShards(in *Input, d *Detection) (trace.Reader, error) {
	for i, path := range d.Files {
		if i > 0 && path == d.Files[i-1]+".open" {
			continue // a daemon renamed it while the directory was being listed
		}
		in.paths = append(in.paths, path)
		if info, err := os.Stat(path); err == nil {
			in.size += info.Size()
		}
	}
	return nil, nil
}

// NoteOpenShard counts the shards that a daemon had not finished.
const NoteOpenShard = "unfinished shards read up to their last whole block"

func openShard(f *file) (trace.Reader, error) {
	if head, _ := f.head(); shard.IsSealed(head) { // a failed read fails again below
		return f.opt.keys.unseal(f.name, f)
	}
	r := shard.NewReader(f, f.name)
	if hasExtension(f.name, shard.OpenExt) {
		return growingShard{r, f.opt.Notes}, nil
	}
	return r, nil
}

// A growingShard has no closing record yet, so its end is no fault.
type growingShard struct {
	r     *shard.Reader
	notes *trace.Notes
}

func (g growingShard) Next() (trace.Piece, error) {
	piece, err := g.r.Next()
	if errors.Is(err, shard.ErrCut) {
		g.notes.Add(NoteOpenShard, 1)
		return nil, io.EOF
	}
	return piece, err
}
