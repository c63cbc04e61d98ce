package study

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/internal/list"
	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/internal/output"
)

// RecordFile lies beside the config, and gains a line for each key that End destroys.
const RecordFile = "study-ended.txt"

// An Ending says what End did.
type Ending struct {
	Destroyed []string `json:"destroyed"`
	Absent    []string `json:"absent"` // places that held no key
	Record    string   `json:"record"`
	Last      string   `json:"last"` // the record's last line
}

// End destroys this machine's copies of a study's label key: the one that the
// torrc or the relay's options file names, and any beside the torrc or the config. A tor that is running
// sees that within a second, and forgets the key too. One that can't be
// destroyed is an error, which doesn't spare the others.
func End(configPath, torrcPath string, now time.Time) (*Ending, error) {
	cfg, err := loadConfig(configPath)
	if err != nil {
		return nil, err
	}
	tor, faults := torrc{}, []error(nil)
	if err := tor.read(torrcPath); err != nil {
		faults = append(faults, option.Errorf("%w; name the relay's torrc with {torrc}, so that tor's key is found", err))
	}
	places := []string{beside(configPath, LabelKeyFile), beside(torrcPath, LabelKeyFile)}
	if named := tor["celltracestudykeyfile"]; named != "" {
		places = append(places, filepath.Clean(named))
	}
	// A torrc that has been regenerated no longer leads to the key.
	if optionsPath := FindOptionsFile(configPath); optionsPath != "" && optionsPath != torrcPath {
		options := torrc{}
		if err := options.read(optionsPath); err != nil {
			faults = append(faults, err)
		}
		if named := options["celltracestudykeyfile"]; named != "" {
			places = append(places, filepath.Clean(named))
		}
	}
	slices.Sort(places)

	e := &Ending{Destroyed: []string{}, Absent: []string{}, Record: beside(configPath, RecordFile)}
	for _, path := range slices.Compact(places) {
		switch err := destroy(path, cfg.Study.LabelKeyID); {
		case errors.Is(err, fs.ErrNotExist):
			e.Absent = append(e.Absent, path)
		case err != nil:
			faults = append(faults, fmt.Errorf("%s is NOT destroyed: %w", path, err))
		default:
			e.Destroyed = append(e.Destroyed, path)
			line := fmt.Sprintf("%s destroyed %s, %s", now.UTC().Format(time.RFC3339), path, keyOf(cfg.Study))
			if err := record(e.Record, line); err != nil {
				faults = append(faults, fmt.Errorf("%w; keep this as the record: %s", err, line))
			}
		}
	}
	if e.Last = lastRecord(configPath, cfg.Study); e.Last == "" && faults == nil {
		faults = append(faults, option.Errorf("no label key was destroyed, since there is none at %s; "+
			"name the relay's torrc with {torrc}", strings.Join(e.Absent, " or ")))
	}
	return e, errors.Join(faults...)
}

// FindOptionsFile returns the file of tor's options that `setup` keeps beside a config, or "" if there is none.
func FindOptionsFile(configPath string) string {
	instance := strings.TrimSuffix(filepath.Base(configPath), ".toml")
	if instance == "cellshift" {
		instance = "default"
	}
	path := filepath.Join(filepath.Dir(configPath), instance+".torrc")
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	return path
}

func beside(file, name string) string {
	path, _ := filepath.Abs(filepath.Join(filepath.Dir(file), name)) // the file itself was read from there
	return path
}

// destroy overwrites a key in place, so that no other link to it keeps it, and
// then removes it. Anything but the key with this id, if one is given, is refused.
func destroy(path, id string) error {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	info, err := os.Stat(target)
	if err != nil {
		return err
	}
	notKey := errors.New("it is not a label key")
	if !info.Mode().IsRegular() || info.Size() >= 1024 {
		return notKey
	}
	lines, err := list.Read(target)
	if err != nil {
		return err
	}
	if key, err := hex.DecodeString(strings.Join(lines, " ")); err != nil || len(key) != keySize {
		return notKey
	} else if id != "" && keyID(key) != id {
		return errors.New("it is another study's key, not the one that study.label_key_id names")
	}
	_ = os.Chmod(target, 0o600) // it may be read-only; if it isn't ours, opening says so
	file, err := os.OpenFile(target, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(make([]byte, info.Size()))
	if err := errors.Join(err, file.Sync(), file.Truncate(0), file.Close(), os.Remove(target), os.RemoveAll(path)); err != nil {
		return err
	}
	return output.SyncDir(filepath.Dir(target))
}

func record(path, line string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, line)
	return errors.Join(err, file.Sync(), file.Close(), output.SyncDir(filepath.Dir(path)))
}

func keyOf(study config.StudyConfig) string {
	return fmt.Sprintf("the label key %s of the study reviewed as %q", study.LabelKeyID, study.Review)
}

// lastRecord returns the last line about this study in the record beside its config.
func lastRecord(configPath string, study config.StudyConfig) (last string) {
	lines, _ := list.Read(beside(configPath, RecordFile)) // absent until the end
	for _, line := range lines {
		if strings.HasSuffix(line, keyOf(study)) {
			last = line
		}
	}
	return last
}

// WriteText says what was done, and what is left to do.
func (e *Ending) WriteText(w io.Writer) error {
	var text strings.Builder
	for _, path := range e.Destroyed {
		fmt.Fprintln(&text, "Destroyed:", path)
	}
	for _, path := range e.Absent {
		fmt.Fprintln(&text, "No key at:", path)
	}
	if e.Last != "" {
		fmt.Fprintf(&text, `Record:    %s
           %s

Now take the study's lines out of /etc/cellshift/default.torrc or NAME.torrc, or without the
package out of the torrc. Until then tor runs, and records nothing.
Run this on every machine that has a copy of the key, and delete any backups of it.
`, e.Record, e.Last)
	}
	_, err := io.WriteString(w, text.String())
	return err
}
