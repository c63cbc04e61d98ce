package compare

// This file turns SPECs, which may sweep their settings, into defenses and attacks.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cellshift/cellshift/eval/classify"
	"github.com/cellshift/cellshift/eval/defense"
	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/internal/setting"
)

// None is the SPEC of no defense.
const None = "none"

// MaxResults bounds the results of one comparison, so that a mistyped sweep is refused at once.
const MaxResults = 2000

var errTooMany = fmt.Errorf("that would pass the limit of %d results in one comparison", MaxResults)

// A Defense is one row of a comparison.
type Defense struct {
	Name string
	// Sweep is shared by the defenses that a plot joins with a line. By default it is Name.
	Sweep string
	// Defense is nil for the traces as they are.
	defense.Defense
}

// An Attack is one column of a comparison.
type Attack struct {
	// Name must tell the attack's settings, since stored trainings are known by it.
	Name string
	// Program is the file that a researcher's own model runs, if this is one.
	Program string
	classify.Attack
	// ChosenSet names the features in place of the attack's own, unless it is empty. ChosenFirstSet is for the first of two stages.
	ChosenSet, ChosenFirstSet string

	set    func(name, text string) error // changes a setting; nil if the attack wasn't parsed
	python string
}

// UsePython names the Python of each neural network whose SPEC names none. It leaves their names
// as they are, so that no table shows a path. It is an error if there is no such network.
func UsePython(attacks []Attack, python string) error {
	used := false
	for i := range attacks {
		a := &attacks[i]
		isNetwork := a.set != nil && a.Deep && a.Program == ""
		if !isNetwork || strings.Contains(strings.ToLower(a.Name), ":python=") {
			continue
		}
		if err := a.set("python", python); err != nil {
			return option.Misusef("%w", err)
		}
		a.python, used = python, true
	}
	if !used {
		return option.Misusef("{python} applies only to a neural network that names no Python of its own")
	}
	return nil
}

// DefenseTable is defense.Table, after an entry for None.
func DefenseTable() setting.Table[defense.Defense] {
	none := setting.Entry[defense.Defense]{
		Name: None,
		Help: "the traces as they are",
		New:  func() (defense.Defense, []setting.Setting) { return nil, nil },
	}
	return slices.Insert(defense.Table(), 0, none)
}

// ParseDefenses makes a defense for each combination of the values in each SPEC,
// such as "front:dummies=500,1700:max-window=7,14".
func ParseDefenses(specs ...string) ([]Defense, error) {
	table := DefenseTable()
	var defenses []Defense
	for _, spec := range splitLists(table, specs) {
		choices, err := sweep(table, spec)
		if err != nil {
			return nil, option.Misusef("{defense} %.80q: %w", spec, err)
		}
		for _, c := range choices {
			defenses = append(defenses, Defense{Name: c.spec, Sweep: sweepName(spec, len(choices)), Defense: c.Value})
		}
	}
	return distinct(defenses, func(d Defense) string { return d.Name }), nil
}

// ParseAttacks is ParseDefenses for classifiers. A SPEC that ends in @SET takes those features.
// Any other takes set or, if that is empty, the classifier's own.
func ParseAttacks(set string, specs ...string) ([]Attack, error) {
	table := classify.Table()
	var attacks []Attack
	for _, spec := range splitLists(table, specs) {
		more, err := parseAttack(table, spec, set)
		if err != nil {
			return nil, option.Misusef("{classifier} %.80q: %w", spec, err)
		}
		attacks = append(attacks, more...)
	}
	return distinct(attacks, func(a Attack) string { return a.Name }), nil
}

func parseAttack(table setting.Table[classify.Attack], spec, set string) (attacks []Attack, err error) {
	classifier, own := cutSet(spec)
	entry, _ := entryOf(table, spec)
	choices, err := sweep(table, classifier)
	if err != nil {
		return nil, err
	}
	for _, c := range choices {
		attack := Attack{Name: c.spec + spec[len(classifier):], Attack: c.Value, ChosenSet: cmp.Or(own, set), set: c.Set}
		if _, err := attack.parseSets(""); err != nil {
			return nil, err
		}
		if entry.Argument != "" {
			_, attack.Program, _ = strings.Cut(classifier, ":")
		}
		attacks = append(attacks, attack)
	}
	return attacks, nil
}

// cutSet parts a SPEC at its last @, unless that lies within a path.
func cutSet(spec string) (classifier, set string) {
	at := strings.LastIndex(spec, "@")
	if at < 0 || strings.ContainsAny(spec[at:], "/.") {
		return spec, ""
	}
	return spec[:at], spec[at+1:]
}

// entryOf returns the entry that a SPEC starts with.
func entryOf[T any](table setting.Table[T], spec string) (entry setting.Entry[T], found bool) {
	name := spec
	if end := strings.IndexAny(spec, ":@"); end >= 0 {
		name = spec[:end]
	}
	i := slices.IndexFunc(table, func(e setting.Entry[T]) bool { return strings.EqualFold(e.Name, name) })
	if i < 0 {
		return entry, false
	}
	return table[i], true
}

// splitLists parts each text at the commas that start another SPEC. The rest are a sweep's, or an argument's.
func splitLists[T any](table setting.Table[T], texts []string) (specs []string) {
	for _, text := range texts {
		parts := strings.Split(text, ",")
		spec := strings.TrimSpace(parts[0])
		for _, part := range parts[1:] {
			current, _ := entryOf(table, spec)
			_, isSpec := entryOf(table, strings.TrimSpace(part))
			if current.Argument != "" || !isSpec && strings.Contains(spec, "=") {
				spec += "," + part
				continue
			}
			specs = append(specs, spec)
			spec = strings.TrimSpace(part)
		}
		specs = append(specs, spec)
	}
	return specs
}

// A swept is one combination of a SPEC's values.
type swept[T any] struct {
	spec string
	setting.Choice[T]
}

func sweep[T any](table setting.Table[T], spec string) (choices []swept[T], err error) {
	specs := []string{spec}
	if entry, _ := entryOf(table, spec); entry.Argument == "" {
		if specs, err = expand(spec); err != nil {
			return nil, err
		}
	}
	for _, one := range specs {
		choice, err := table.Choose(one)
		if err != nil {
			return nil, err
		}
		choices = append(choices, swept[T]{one, choice})
	}
	return choices, nil
}

// expand returns a SPEC for each combination of values. The last setting changes fastest.
func expand(spec string) ([]string, error) {
	terms := strings.Split(spec, ":")
	specs := []string{terms[0]}
	for _, term := range terms[1:] {
		name, list, hasValue := strings.Cut(term, "=")
		if strings.Contains(list, "=") {
			return nil, fmt.Errorf("put a colon before each setting, and commas between its values, not %.40q", term)
		}
		if hasValue {
			name += "="
		}
		values := strings.Split(list, ",")
		if len(specs)*len(values) > MaxResults {
			return nil, errTooMany
		}
		var longer []string
		for _, start := range specs {
			for _, value := range values {
				longer = append(longer, start+":"+name+strings.TrimSpace(value))
			}
		}
		specs = longer
	}
	return specs, nil
}

// sweepName shortens a SPEC that makes several defenses to what they share, and the names of what they don't.
func sweepName(spec string, defenseCount int) string {
	if defenseCount == 1 {
		return spec
	}
	terms := strings.Split(spec, ":")
	for i, term := range terms {
		if name, list, _ := strings.Cut(term, "="); strings.Contains(list, ",") {
			terms[i] = name + "=…"
		}
	}
	return strings.Join(terms, ":")
}

// distinct keeps the first of the items that have one key.
func distinct[T any](items []T, key func(T) string) (kept []T) {
	seen := map[string]bool{}
	for _, item := range items {
		if !seen[key(item)] {
			seen[key(item)] = true
			kept = append(kept, item)
		}
	}
	return kept
}
