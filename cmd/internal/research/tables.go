package research

// This file makes flags of the tables of defenses and classifiers.

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/internal/setting"
)

// tableFlags are the flag that chooses an entry of a table, and a flag for each setting of any entry.
type tableFlags[T any] struct {
	table    setting.Table[T]
	name     string // of the flag that chooses
	spec     string
	settings []*settingFlag
}

// A settingFlag keeps its text until the entry is known, since entries may share it.
type settingFlag struct {
	setting.Setting // as its first owner has it
	flag            string
	owners          []string
	defaults        []string // of each owner
	text            *string  // nil unless it was given
}

func (f *settingFlag) String() string { return "" }
func (f *settingFlag) Type() string   { return f.Value.Type() }

func (f *settingFlag) Set(text string) error {
	f.text = &text
	return nil
}

func (f *settingFlag) usage() string {
	usage := abridge(f.owners) + ": " + f.Help
	if f.Symbol != "" {
		usage += " (" + f.Symbol + ")"
	}
	defaults := slices.Compact(slices.Clone(f.defaults))
	if len(defaults) > 1 {
		defaults = nil
		for i, owner := range f.owners {
			defaults = append(defaults, f.defaults[i]+" for "+owner)
		}
	}
	if defaults[0] == "" {
		return usage
	}
	return usage + " (default " + strings.Join(defaults, ", ") + ")"
}

// abridge lists names, which are in the table's order, or of a long run only the ends.
func abridge(names []string) string {
	const most = 4
	if len(names) > most {
		return names[0] + " to " + names[len(names)-1]
	}
	return strings.Join(names, ", ")
}

// A flagNamer gives the flag for a setting of an entry.
type flagNamer func(entry, setting string) string

func prefixedFlag(entry, setting string) string { return entry + "-" + setting }
func sharedFlag(_, setting string) string       { return setting }

// addTableFlags adds the flag of that name, with usual as its default, and the flags of the settings.
func addTableFlags[T any](cmd *cobra.Command, table setting.Table[T], name, usual string, flagOf flagNamer) *tableFlags[T] {
	t := &tableFlags[T]{table: table, name: name}
	cmd.Flags().StringVar(&t.spec, name, usual, "the "+name+"'s `NAME`: "+strings.Join(table.Names(), ", "))
	// It fails only for a flag that doesn't exist.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(table.Names(), cobra.ShellCompDirectiveNoFileComp))

	for _, entry := range table {
		_, settings := entry.New()
		for _, s := range settings {
			if s.Name != entry.Argument {
				t.own(entry.Name, flagOf(entry.Name, s.Name), s)
			}
		}
	}
	for _, f := range t.settings {
		flag := cmd.Flags().VarPF(f, f.flag, "", f.usage())
		if f.Type() == setting.SwitchType {
			flag.NoOptDefVal = "true"
		}
		if f.flag == "resume" {
			cli.DeclareFlags(cmd, cli.Output, f.flag)
		}
	}
	return t
}

func (t *tableFlags[T]) own(owner, flag string, s setting.Setting) {
	i := slices.IndexFunc(t.settings, func(f *settingFlag) bool { return f.flag == flag })
	if i < 0 {
		i = len(t.settings)
		t.settings = append(t.settings, &settingFlag{Setting: s, flag: flag})
	}
	f := t.settings[i]
	f.owners = append(f.owners, owner)
	f.defaults = append(f.defaults, s.Value.String())
}

// chosen returns the user's choice, with the settings that were given.
func (t *tableFlags[T]) chosen() (setting.Choice[T], error) {
	if t.spec == "" {
		return setting.Choice[T]{}, cli.Usagef("choose --%s %s", t.name, either(t.table.Names()))
	}
	choice, err := t.table.Choose(t.spec)
	if err != nil {
		return choice, cli.Usagef("invalid argument %q for --%s: %w", t.spec, t.name, err)
	}
	for _, f := range t.settings {
		if f.text == nil {
			continue
		}
		if !slices.Contains(f.owners, choice.Name) {
			return choice, cli.Usagef("--%s applies only with --%s %s", f.flag, t.name, either(f.owners))
		}
		if err := choice.Set(f.Name, *f.text); err != nil {
			return choice, cli.Usagef("invalid argument %q for --%s: %w", *f.text, f.flag, errors.Unwrap(err))
		}
	}
	return choice, nil
}

// describeTable lists the entries for a command's help.
func describeTable[T any](table setting.Table[T]) string {
	var lines []string
	for _, entry := range table {
		lines = append(lines, fmt.Sprintf("  %-13s %s", entry.Usage(), entry.Help))
	}
	return strings.Join(lines, "\n")
}

// either joins words as in "a, b or c".
func either(words []string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " or " + words[last]
}

// blameUsage marks a library's complaint about its options as a fault in the command line.
func blameUsage(err error) error {
	if errors.As(err, new(option.Misuse)) {
		return cli.Usagef("%w", err)
	}
	return err
}
