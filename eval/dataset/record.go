package dataset

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"
)

// RecordName is the name of the Record in a data set's directory.
const RecordName = "dataset.json"

// A Record says how a data set was made, and what it holds.
type Record struct {
	Version string           `json:"version"`
	Command []string         `json:"command"`
	Seed    uint64           `json:"seed"`
	Inputs  []Input          `json:"inputs"`
	Parts   []Written        `json:"parts"`
	Notes   map[string]int64 `json:"notes"`
	Labels  []string         `json:"labels"` // by class number
}

// An Input identifies a set that was read.
type Input struct {
	Name string `json:"name"`
	// SHA256 is as HashFiles returns it. A pipe or a stream has none.
	SHA256 string `json:"sha256,omitempty"`
	// Traces and TracesSHA256 are of the traces that passed the filters.
	Traces       int    `json:"traces"`
	TracesSHA256 string `json:"traces_sha256"`
}

// Written describes one file or directory of a data set.
type Written struct {
	File   string `json:"file"`
	Traces int    `json:"traces"`
	Labels int    `json:"labels"`
}

// Describe returns what a part holds, once written as file.
func (p *Plan) Describe(part int, file string) Written {
	w := Written{File: file}
	for _, n := range p.Counts[part] {
		w.Traces += n
		w.Labels += min(n, 1)
	}
	return w
}

// ReadRecord reads the record at path, or in the directory at path.
func ReadRecord(path string) (*Record, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, RecordName)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var r Record
	if err := json.NewDecoder(f).Decode(&r); err != nil || len(r.Labels) == 0 {
		return nil, fmt.Errorf("%s is not the record that the dataset command writes", path)
	}
	return &r, nil
}

// WriteText prints the parts.
func (r *Record) WriteText(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "part\ttraces\tlabels")
	for _, p := range r.Parts {
		fmt.Fprintf(table, "%s\t%d\t%d\n", p.File, p.Traces, p.Labels)
	}
	return table.Flush()
}

// HashFiles returns the SHA-256 of a file. Of a directory it is that of the lines
// that sha256sum prints for the files in it, in order of name, but the hidden.
func HashFiles(ctx context.Context, path string) (string, error) {
	buffer := make([]byte, 1<<18)
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return hashFile(ctx, path, buffer)
	}
	list := sha256.New()
	err := fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		hidden := err == nil && name != "." && strings.HasPrefix(entry.Name(), ".")
		if hidden && entry.IsDir() {
			return fs.SkipDir
		} else if err != nil || hidden {
			return err
		}
		if info, err := os.Stat(filepath.Join(path, name)); err != nil || !info.Mode().IsRegular() {
			return err
		}
		sum, err := hashFile(ctx, filepath.Join(path, name), buffer)
		fmt.Fprintf(list, "%s  %s\n", sum, name)
		return err
	})
	return hex.EncodeToString(list.Sum(nil)), err
}

func hashFile(ctx context.Context, path string, buffer []byte) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	sum := sha256.New()
	for err == nil {
		var n int
		n, err = f.Read(buffer)
		sum.Write(buffer[:n])
		if ctx.Err() != nil {
			return "", ctx.Err()
		}
	}
	if !errors.Is(err, io.EOF) {
		return "", err
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}
