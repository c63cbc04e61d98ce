package main

// This file knows a set by its content, whatever its place, its age and the build that wrote it.

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/cellshift/cellshift/trace"
)

// digest returns a set's digest. The set must not change afterwards.
func (r *runner) digest(set string) string {
	once, _ := r.digests.LoadOrStore(set, sync.OnceValue(func() string {
		if r.ended() {
			return ""
		}
		if strings.HasSuffix(set, shardEnding) {
			return r.digestTraces(set)
		}
		digest, err := digestFolder(r.path(set))
		if errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("%s is missing; run the part that records it first", r.path(set))
		}
		r.ok(err)
		return digest
	}))
	return once.(func() string)()
}

// digestTraces leaves out a shard's provenance, which names the build.
func (r *runner) digestTraces(set string) string {
	h := sha256.New()
	for _, t := range r.read(set) {
		h.Write(trace.AppendRecord(nil, &t))
	}
	return fmt.Sprintf("%x", h.Sum(nil))
}

// digestFolder leaves out hidden files, which a copy may have lost.
func digestFolder(dir string) (string, error) {
	h := sha256.New()
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasPrefix(entry.Name(), ".") {
			return err
		}
		digest, err := digestFiles(path)
		fmt.Fprintln(h, strings.TrimPrefix(path, dir), digest)
		return err
	})
	return fmt.Sprintf("%x", h.Sum(nil)), err
}

func digestFiles(paths ...string) (string, error) {
	h := sha256.New()
	for _, path := range paths {
		f, err := os.Open(path)
		if err != nil {
			return "", err
		}
		_, err = io.Copy(h, f)
		if err := errors.Join(err, f.Close()); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%x", h.Sum(nil)), nil
}
