package site

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

func TestEveryObjectIsReferredTo(t *testing.T) {
	for seed := range uint64(200) {
		s, err := Varied.New("a.test", rand.New(rand.NewPCG(seed, 0)))
		if err != nil {
			t.Fatal(err)
		}
		var text strings.Builder
		for i := range s.objects {
			text.WriteString(source(s.objects, i))
		}
		if strings.Contains(text.String(), "%!") {
			t.Errorf("seed %d: an object has a link that its kind can't hold: %s", seed, &text)
		}
		for i := 1; i < len(s.objects); i++ {
			if !regexp.MustCompile(fmt.Sprintf(`/%d\b`, i)).MatchString(text.String()) {
				t.Errorf("seed %d: nothing refers to object %d", seed, i)
			}
		}
	}
}

func TestKeywordsDifferAndDecideTheirResults(t *testing.T) {
	e := &Engine{seed: 1}
	seen := map[string]bool{}
	for i := range 10_000 {
		seen[e.Keyword(i)] = true
	}
	if len(seen) != 10_000 {
		t.Errorf("only %d keywords differ", len(seen))
	}
	visit := func(q string) string {
		text, _ := results(q, e.about(q), rand.New(rand.NewPCG(1, 1)))
		return strings.ReplaceAll(text, q, "")
	}
	if first := visit("one"); first != visit("one") || first == visit("two") || strings.Contains(visit("<b>"), "<b>") {
		t.Errorf("results: %s", first)
	}
}
