// Package text reads the text files that people write.
package text

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode drops a byte-order mark, and turns UTF-16 that has one into UTF-8.
func Decode(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }

// SmallFile is a limit that suits a config or a secret.
const SmallFile = 64 << 10

// ReadFile returns a file's decoded text, and refuses more than limit bytes.
// Every error is an *os.PathError, so a caller can leave the path out.
func ReadFile(path string, limit int) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(Decode(f), int64(limit)+1))
	if len(text) > limit {
		return "", &os.PathError{Op: "read", Path: path, Err: fmt.Errorf("larger than the limit of %d KiB", limit>>10)}
	}
	return string(text), err
}

// AllDigits reports whether s holds nothing but 0 to 9, as an empty s does.
func AllDigits(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r < '0' || r > '9' })
}
