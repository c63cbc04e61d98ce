package text

import (
	"os"
	"path/filepath"
	"testing"
)

func TestASecretLosesBlankLinesAndKeepsItsOwnSpaces(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secret")
	for saved, want := range map[string]string{
		"a b": "a b", "\ufeffa b\r\n": "a b", "a b\r": "a b", "\n \t\na b\n  \n\n": "a b", "\r\n a b \r\n ": " a b ", " \n\t": "", "": "",
	} {
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := ReadSecret(path); got != want || err != nil {
			t.Errorf("%q gave %q, %v", saved, got, err)
		}
	}
}
