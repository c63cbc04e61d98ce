package text

import "strings"

// ReadSecret returns a file's text without the blank lines and line ends around
// it. Spaces on the secret's own line stay, since a password may have them.
func ReadSecret(path string) (string, error) {
	content, err := ReadFile(path, SmallFile)
	first := len(content) - len(strings.TrimLeft(content, blanks))
	last := len(strings.TrimRight(content, blanks))
	if err != nil || last == 0 {
		return "", err
	}
	start := strings.LastIndexAny(content[:first], lineEnds) + 1
	end := last + strings.IndexAny(content[last:]+"\n", lineEnds)
	return content[start:end], nil
}

const (
	lineEnds = "\r\n"
	blanks   = lineEnds + " \t"
)
