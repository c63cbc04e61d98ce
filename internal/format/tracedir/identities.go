package tracedir

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cellshift/cellshift/internal/format/identity"
	"github.com/cellshift/cellshift/internal/walk"
	"github.com/cellshift/cellshift/trace"
)

// IdentityName is the file of a directory that has a line for each trace, with all
// that its own file has no room for. It is hidden, so that no glob finds it.
const IdentityName = ".cellshift-identity.jsonl"

// NoteUnlisted counts the files that were added to a directory after it was written.
const NoteUnlisted = "files known only by their name, since " + IdentityName + " doesn't list them"

// staleAdvice ends the error for files that no longer match their identities.
const staleAdvice = "if that was meant, delete " + IdentityName + " from its directory, and its traces will be known only by their names"

// restoreMetadata gives the files what the IdentityName of their directories stores, where there is one.
func restoreMetadata(files []File, notes *trace.Notes) error {
	byDir := map[string]map[string]*identity.Kept{}
	for i := range files {
		f := &files[i]
		dir, _ := filepath.Split(f.Path)
		byStem, isRead := byDir[dir]
		if !isRead {
			var err error
			if byStem, err = readMetadata(dir); err != nil {
				return err
			}
			byDir[dir] = byStem
		}
		if f.kept = byStem[f.stem]; f.kept == nil && byStem != nil {
			notes.Add(NoteUnlisted, 1)
		}
	}
	return nil
}

// readMetadata returns nil for a directory with no IdentityName.
func readMetadata(dir string) (map[string]*identity.Kept, error) {
	all, err := readIdentities(filepath.Join(dir, IdentityName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	byStem := make(map[string]*identity.Kept, len(all))
	for _, kept := range all {
		if kept != nil {
			byStem[kept.File] = kept
		}
	}
	return byStem, nil
}

// readIdentities parses the lines of a file on all cores. A blank one gives nil.
func readIdentities(path string) ([]*identity.Kept, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	lines := bytes.Split(text, []byte{'\n'})
	all := make([]*identity.Kept, len(lines))
	parse := func(i int) (err error) {
		if len(bytes.TrimSpace(lines[i])) == 0 {
			return nil
		}
		if all[i], err = identity.Parse(lines[i]); err != nil {
			return fmt.Errorf("%s: line %d: %w", path, i+1, err)
		}
		return nil
	}
	return all, walk.Steps(len(lines), func() func(int) error { return parse })
}
