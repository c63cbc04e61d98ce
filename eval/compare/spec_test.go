package compare

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cellshift/cellshift/eval/defense"
)

func TestDefenseSpecs(t *testing.T) {
	for text, want := range map[string]string{
		"None":                  "None",
		"none, front,front":     "none | front",
		"front:N=5, 10,tamaraw": "front:N=5 | front:N=10 | tamaraw",
		"front:n=1,2:max-window=3,4s": "front:n=1:max-window=3 | front:n=1:max-window=4s | " +
			"front:n=2:max-window=3 | front:n=2:max-window=4s",
		"none,exec:./sim -a=1,2:3,none": "none | exec:./sim -a=1,2:3,none",
	} {
		defenses, err := ParseDefenses(text)
		var names []string
		for _, d := range defenses {
			names = append(names, d.Name)
		}
		if got := strings.Join(names, " | "); err != nil || got != want {
			t.Errorf("%s gave %s, %v", text, got, err)
		}
	}
}

func TestASweepSetsItsValues(t *testing.T) {
	defenses, err := ParseDefenses("front:min-window=2:max-window=3,4")
	if err != nil {
		t.Fatal(err)
	}
	for i, d := range defenses {
		front := d.Defense.(*defense.FRONT)
		if front.MinWindow != 2*time.Second || front.MaxWindow != time.Duration(3+i)*time.Second {
			t.Errorf("%s is %+v", d.Name, front)
		}
		if d.Sweep != "front:min-window=2:max-window=…" {
			t.Errorf("%s is of the sweep %s", d.Name, d.Sweep)
		}
	}
}

func TestBadSpecs(t *testing.T) {
	many := strings.Repeat("1,", 99) + "1"
	for text, want := range map[string]string{
		"":                                      "use one of none, ",
		"none,frnt":                             `"frnt": use one of none, `,
		"none:n=1":                              "not a setting of none",
		"front:n=5,":                            "use a whole number",
		"front:n=5,max-window=3":                "put a colon before each setting",
		"front" + strings.Repeat(":n="+many, 9): "limit of 2000 results",
	} {
		if _, err := ParseDefenses(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s gave %v", text, err)
		}
	}
}

func TestAttackSpecs(t *testing.T) {
	attacks, err := ParseAttacks("Total", "kfp:trees=5,6@directions:30,svm", "exec:/home/a@b/model")
	var got []string
	for _, a := range attacks {
		got = append(got, a.Name+" "+cmp.Or(a.ChosenSet, a.Set)+" "+a.Program)
	}
	want := []string{
		"kfp:trees=5@directions:30 directions:30 ", "kfp:trees=6@directions:30 directions:30 ", "svm Total ",
		"exec:/home/a@b/model Total /home/a@b/model",
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func FuzzParseDefenses(f *testing.F) {
	f.Add("none,front:n=1,2:max-window=3,4,exec:a,b")
	f.Fuzz(func(t *testing.T, text string) {
		defenses, _ := ParseDefenses(text)
		for _, d := range defenses {
			again, err := ParseDefenses(d.Name)
			if err != nil || len(again) != 1 {
				t.Errorf("%q names %d defenses, %v", d.Name, len(again), err)
			}
		}
	})
}
