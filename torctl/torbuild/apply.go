package torbuild

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	patchDir = "src/feature/celltrace"
	diffFile = "tor.diff"
)

// ErrPatchMismatch is the failure that another try with the same source would repeat.
var ErrPatchMismatch = errors.New("the patch doesn't apply to this source, so it needs a newer cellshift or an unchanged tor release")

// apply patches the source in tree.
func apply(ctx context.Context, tree string) error {
	patchPath := filepath.Join(tree, patchDir)
	if _, err := os.Stat(patchPath); err == nil {
		return errors.New("this source is patched already; use an unchanged tor release")
	}
	files, err := fs.Sub(patchFiles, "patch")
	if err != nil {
		return err
	}
	diff, err := fs.ReadFile(files, diffFile)
	if err != nil {
		return err
	}
	if err := checkAnchors(tree, string(diff)); err != nil {
		return fmt.Errorf("%w: %w", ErrPatchMismatch, err)
	}
	if err := os.CopyFS(patchPath, files); err != nil {
		return err
	}
	_, err = run(ctx, tree, "patch", "-p1", "--batch", "--forward", "--silent", "--fuzz=0", "-i", filepath.Join(patchPath, diffFile))
	return err
}

// An anchor is the lines of a file of tor's that one hunk rests on.
type anchor struct{ file, lines string }

// checkAnchors makes sure that each hunk has exactly one place to go. patch(1)
// takes the nearest of several, and a hook in the wrong one could record what
// it must not.
func checkAnchors(tree, diff string) error {
	for _, a := range anchors(diff) {
		text, err := os.ReadFile(filepath.Join(tree, a.file))
		if err != nil {
			return err
		}
		// Doubled line ends let neighbouring matches share the one between them.
		doubleNewlines := strings.NewReplacer("\n", "\n\n")
		matchCount := strings.Count(doubleNewlines.Replace(string(text)), "\n"+strings.TrimSuffix(doubleNewlines.Replace(a.lines), "\n"))
		if matchCount != 1 {
			return fmt.Errorf("%s has %q in %d locations; expected exactly 1", a.file, strings.TrimSpace(a.lines), matchCount)
		}
	}
	return nil
}

func anchors(diff string) []anchor {
	var found []anchor
	var file string
	for line := range strings.Lines(diff) {
		switch {
		case strings.HasPrefix(line, "--- a/"):
			file = strings.TrimSpace(strings.TrimPrefix(line, "--- a/"))
		case strings.HasPrefix(line, "@@"):
			found = append(found, anchor{file: file})
		case len(found) > 0 && (line[0] == ' ' || line[0] == '-'):
			found[len(found)-1].lines += line[1:]
		}
	}
	return found
}
