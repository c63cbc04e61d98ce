package tracedir

import (
	"errors"
	"io/fs"
	"path/filepath"
	"syscall"
)

// FormatPrefix returns the text before the number in the file name of an exported trace with this label.
func FormatPrefix(label string) (prefix string, isShortened bool) {
	if label == "" {
		return "", false
	}
	escaped := escape(label)
	prefix = shorten(escaped)
	return prefix + "-", prefix != escaped
}

// ReadExportedNames maps the id of each trace that was exported to dir to its file name, without
// an extension. It returns nil if dir is not such a directory.
func ReadExportedNames(dir string) (map[string]string, error) {
	stored, err := readIdentities(filepath.Join(dir, IdentityName))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	names := make(map[string]string, len(stored))
	for _, metadata := range stored {
		if metadata != nil {
			names[string(metadata.ID)] = metadata.File
		}
	}
	return names, nil
}
