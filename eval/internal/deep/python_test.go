package deep

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// TestPython runs python/tests. CELLSHIFT_TEST_PYTHON names another Python.
func TestPython(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs PyTorch")
	}
	network := Network{Name: "df", Python: os.Getenv("CELLSHIFT_TEST_PYTHON")}
	program, err := network.Program(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), program.path, "-m", "unittest", "discover", "-s", "tests")
	cmd.Dir, cmd.Env = "python", append(os.Environ(), program.env...)
	out, err := cmd.CombinedOutput()
	if err != nil || strings.Contains(string(out), "Ran 0 tests") {
		t.Fatalf("%v\n%s", err, out)
	}
}
