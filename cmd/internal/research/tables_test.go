package research

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/internal/setting"
)

type tuned struct {
	epochs  int
	program string
}

func tunedEntry(name, argument string, epochs int) setting.Entry[*tuned] {
	return setting.Entry[*tuned]{Name: name, Argument: argument, New: func() (*tuned, []setting.Setting) {
		v := &tuned{epochs: epochs}
		settings := []setting.Setting{{Name: "epochs", Symbol: "E", Value: setting.Count(&v.epochs, 100)}}
		if argument != "" {
			settings = []setting.Setting{{Name: argument, Value: setting.Text(&v.program)}}
		}
		return v, settings
	}}
}

func TestFlagsFollowFromTable(t *testing.T) {
	table := setting.Table[*tuned]{tunedEntry("a", "", 30), tunedEntry("b", "", 50), tunedEntry("exec", "program", 0)}
	for line, want := range map[string]string{
		"":                          "{30 }",
		"--net B":                   "{50 }",
		"--epochs 7 --net b":        "{7 }",
		"--net b:e=9":               "{9 }",
		"--net exec:./x:y=1":        "{0 ./x:y=1}",
		"--net exec":                "write it as exec:PROGRAM",
		"--net c":                   "use one of a, b, exec:PROGRAM",
		"--net a:size=1":            "not a setting of a",
		"--epochs 101":              "--epochs: use a whole number from 1 to 100",
		"--net exec:./x --epochs 7": "--epochs applies only with --net a or b",
	} {
		cmd := &cobra.Command{}
		flags := addTableFlags(cmd, table, "net", "a", sharedFlag)
		if err := cmd.ParseFlags(strings.Fields(line)); err != nil {
			t.Fatal(err)
		}
		choice, err := flags.chosen()
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(*choice.Value)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gave %s, want %s", line, got, want)
		}
		if usage := cmd.Flag("epochs").Usage; !strings.Contains(usage, "30 for a, 50 for b") {
			t.Fatalf("the help is %q", usage)
		}
	}
}
