package trace

import "strings"

// FromStudy reports whether t is of somebody else's circuit, recorded in a
// study. Its label tells so too, after a format with no room for the flag.
func (t *Trace) FromStudy() bool { return t.Study || IsHashed(t.Label) || IsHashed(t.Host) }

// IsHashed reports whether s has the form that tor gives a study's labels.
func IsHashed(s string) bool {
	digits, ok := strings.CutPrefix(s, "hmac-")
	return ok && len(digits) == 32 && strings.Trim(digits, "0123456789abcdef") == ""
}
