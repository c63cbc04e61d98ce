// Package provenance says how an output was made, and stores that with it: in
// the file where its format has room, and otherwise in a hidden file. What is
// stored includes a checksum, which tells an output that is still as cellshift
// wrote it from anything else. docs/outputs.md gives the bytes.
package provenance

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/cellshift/cellshift/internal/text"
)

// A Record says how an output was made. It holds nothing that differs between
// two runs with the same result, such as the time or the output's own name.
type Record struct {
	Version string   `json:"version"`
	Commit  string   `json:"commit,omitempty"`
	Command []string `json:"command"`
	Seed    *uint64  `json:"seed,omitempty"`
	Inputs  []Input  `json:"inputs,omitempty"`
	// Private is set if the output derives from a study's data, so that only its owner may read it.
	Private bool `json:"private,omitempty"`
	// Shortened is set if the oldest history, or some of the command, was left out for its size.
	Shortened bool `json:"shortened,omitempty"`
}

// An Input is one thing that an output was made from.
type Input struct {
	Name  string `json:"name"`
	Bytes int64  `json:"bytes,omitempty"`
	// CRC32C is the checksum that a file of cellshift's own was written with.
	CRC32C string `json:"crc32c,omitempty"`
	// SHA256 is of any other file, if it is small.
	SHA256 string  `json:"sha256,omitempty"`
	Made   *Record `json:"provenance,omitempty"`
	// Changed is set by a caller that found the input to be no longer as Made left it.
	Changed bool `json:"changed,omitempty"`
}

// maxHashed keeps the hashing of an input from showing in a command's time.
const maxHashed = 4 << 20

// Describe returns what is known of the input at path without reading all of
// it. It never opens a pipe, and leaves a fault for the input's reader to report.
func Describe(path string) Input {
	in := Input{Name: Redact(path)}
	info, err := os.Stat(path)
	if err != nil {
		return in
	}
	if info.IsDir() {
		in.Made = readDirRecord(path)
		return in
	}
	if !info.Mode().IsRegular() {
		return in
	}

	in.Bytes = info.Size()
	if s, err := findStamp(path); err == nil {
		in.Made, in.CRC32C = &s.Record, s.CRC32C
	} else if in.Bytes <= maxHashed {
		in.SHA256 = hash(path)
	}
	return in
}

// Find returns the Record stored with the file or directory at path, or nil.
func Find(path string) *Record {
	if s, err := findStamp(path); err == nil {
		return &s.Record
	}
	return readDirRecord(path)
}

func hash(path string) string {
	content, err := os.ReadFile(path)
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256(content))
}

// Limits on a stored Record. A zip file's comment has room for twice maxRecord.
const (
	maxRecord = 32 << 10
	maxDepth  = 16
)

// Bounded returns r, without its oldest history if that is too much to store.
func (r Record) Bounded() Record {
	for depth := maxDepth; depth >= 0; depth-- {
		if short := r.cut(depth); short.fits() {
			return short
		}
	}
	short := r.cut(0)
	short.Shortened = true
	short.Version, short.Commit = fmt.Sprintf("%.100s", r.Version), fmt.Sprintf("%.100s", r.Commit)
	for !short.fits() {
		short.Command = short.Command[:len(short.Command)/2]
		short.Inputs = short.Inputs[:len(short.Inputs)/2]
	}
	return short
}

func (r Record) fits() bool { return len(marshal(r)) <= maxRecord }

// cut returns r with at most depth generations of history.
func (r Record) cut(depth int) Record {
	r.Inputs = slices.Clone(r.Inputs)
	for i, in := range r.Inputs {
		switch {
		case in.Made == nil:
		case depth == 0:
			r.Inputs[i].Made, r.Shortened = nil, true
		default:
			r.Inputs[i].Made = new(in.Made.cut(depth - 1))
		}
	}
	return r
}

// marshal is for this package's types, all of whose fields can be marshalled.
func marshal(v any) []byte {
	data, _ := json.Marshal(v)
	return data
}

// Lines describes r for a person: its command, then each input with its own
// history, indented. They are safe to print, whoever wrote the record.
func (r Record) Lines() []string {
	words := make([]string, len(r.Command))
	for i, word := range r.Command {
		words[i] = quote(word)
	}
	facts := "version " + r.Version
	if r.Commit != "" {
		facts += ", commit " + r.Commit
	}
	if r.Seed != nil {
		facts += fmt.Sprintf(", seed %d", *r.Seed)
	}
	lines := []string{text.Printable(strings.Join(words, " ") + " (" + facts + ")")}

	for _, in := range r.Inputs {
		lines = append(lines, "  from "+in.String())
		if in.Made == nil {
			continue
		}
		for _, line := range in.Made.Lines() {
			lines = append(lines, "    "+line)
		}
	}
	return lines
}

func (in Input) String() string {
	about := quote(in.Name)
	if in.Bytes > 0 {
		about += fmt.Sprintf(", %d bytes", in.Bytes)
	}
	if in.SHA256 != "" {
		about += fmt.Sprintf(", SHA-256 %.12s", in.SHA256)
	}
	return text.Printable(about)
}

func quote(word string) string {
	if word == "" || strings.ContainsAny(word, ` "'`) {
		return strconv.Quote(word)
	}
	return word
}
