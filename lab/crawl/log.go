package crawl

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cellshift/cellshift/internal/loadlog"
	"github.com/cellshift/cellshift/lab/crawl/capture"
)

// LogName is the file in a crawl's or a proxy's directory that has a line for each load.
const LogName = loadlog.Name

// An Entry is one line of the log.
type Entry = loadlog.Entry

// screenshotDir holds the screenshots, as LABEL/LINE.png.
const screenshotDir = "screenshots"

// A journal is the log, from which a crawl also resumes.
type journal struct {
	*os.File
	entries  []Entry              // as they were when it was opened
	captures map[captureKey]Entry // the last of entries that has a capture, for each instance
	reserved *int64               // where a line starts that the next one replaces
}

type captureKey struct {
	label    string
	instance int
}

// openJournal locks the log in dir, and reads it.
func openJournal(dir string) (*journal, error) {
	if err := os.Mkdir(dir, 0o777); err != nil && !errors.Is(err, os.ErrExist) {
		return nil, err
	}
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	isLog := func(f os.DirEntry) bool { return f.Name() == LogName }
	if len(files) > 0 && !slices.ContainsFunc(files, isLog) {
		return nil, fmt.Errorf("%s holds files but no crawl; choose another directory", dir)
	}
	file, err := os.OpenFile(filepath.Join(dir, LogName), os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	if unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		return nil, errors.Join(fmt.Errorf("another crawl or proxy is writing to %s", dir), file.Close())
	}
	j := &journal{File: file}
	if err := j.read(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return j, nil
}

// Close unlocks first, because a child process shares the lock from its fork until its exec.
func (j *journal) Close() error {
	return errors.Join(unix.Flock(int(j.Fd()), unix.LOCK_UN), j.File.Close())
}

// read drops a last line that a crash has cut short.
func (j *journal) read() error {
	text, err := io.ReadAll(j)
	if err != nil {
		return err
	}
	entries, size, err := loadlog.Parse(j.Name(), text)
	if err != nil {
		return err
	}
	j.entries, j.captures = entries, map[captureKey]Entry{}
	for _, e := range entries {
		if e.Capture != "" {
			j.captures[captureKey{e.Label, e.Instance}] = e
		}
	}
	if err := j.Truncate(int64(size)); err != nil {
		return err
	}
	if size > 0 && text[size-1] != '\n' {
		_, err = j.WriteString("\n") // or the next entry would join the last
	}
	return err
}

func digest(pcap []byte) string { return fmt.Sprintf("%x", sha256.Sum256(pcap)) }

// saveScreenshot writes the screenshot of the load on a line of the log, and returns its path in dir.
func saveScreenshot(dir, label string, line int, png []byte) (string, error) {
	name := filepath.Join(screenshotDir, capture.FormatDirName(label), fmt.Sprint(line, ".png"))
	path := filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return "", err
	}
	// A killed run may have left one for a line that it never wrote.
	if err := os.WriteFile(path, png, 0o666); err != nil {
		return "", err
	}
	return name, nil
}

// checkCapture refuses a capture that is no longer the one that the crawl saved.
func (j *journal) checkCapture(e Entry) error {
	if e.CaptureSHA256 == "" {
		return nil
	}
	path := filepath.Join(filepath.Dir(j.Name()), e.Capture)
	pcap, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err == nil && digest(pcap) != e.CaptureSHA256 {
		return fmt.Errorf("won't discard %s: it has changed since the crawl saved it; move it away, or choose another directory", path)
	}
	return err
}

// removeCapture removes the capture that an earlier run saved for an instance, if there is one.
func (j *journal) removeCapture(label string, instance int) error {
	e, found := j.captures[captureKey{label, instance}]
	if !found {
		return nil
	}
	if err := j.checkCapture(e); err != nil {
		return err
	}
	return j.removeFile(e.Capture)
}

// removeFile removes a file that the log names, and the directories that this leaves empty.
func (j *journal) removeFile(name string) error {
	if name == "" {
		return nil
	}
	root, err := os.OpenRoot(filepath.Dir(j.Name()))
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.Remove(name); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	for dir := filepath.Dir(name); dir != "." && root.Remove(dir) == nil; {
		dir = filepath.Dir(dir)
	}
	return nil
}

// clear removes the log's lines and the files that they name.
func (j *journal) clear() error {
	for _, e := range j.captures {
		if err := j.checkCapture(e); err != nil {
			return err
		}
	}
	for _, e := range j.entries {
		if err := errors.Join(j.removeFile(e.Capture), j.removeFile(e.Screenshot)); err != nil {
			return err
		}
	}
	j.entries, j.captures = nil, nil
	return j.Truncate(0)
}

// reserve adds a line that stays only if no other follows in this run.
func (j *journal) reserve(e Entry) error {
	start, err := j.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	err = j.add(e)
	j.reserved = &start
	return err
}

func (j *journal) add(e Entry) error {
	if start := j.reserved; start != nil {
		j.reserved = nil
		if err := j.Truncate(*start); err != nil {
			return err
		}
	}
	encoder := json.NewEncoder(j)
	encoder.SetEscapeHTML(false)
	return errors.Join(encoder.Encode(e), j.Sync())
}
