package research

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/eval/classify"
	"github.com/cellshift/cellshift/eval/compare"
	"github.com/cellshift/cellshift/eval/defense"
	"github.com/cellshift/cellshift/eval/experiment"
	"github.com/cellshift/cellshift/eval/run"
	"github.com/cellshift/cellshift/internal/setting"
	"github.com/cellshift/cellshift/pipeline"
)

// compareFlags holds the flags of compare.
type compareFlags struct {
	*reading
	compare.Comparison
	defenses, classifiers, trains, tests []string
	set, python                          string
	execTimeout                          time.Duration
}

func compareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compare IN OUTDIR",
		Short: "Run every defense against every classifier, and write a report",
		Long: `Defend the traces or captures of IN with each defense, train each classifier on
the defended traces, and test all on the same folds. OUTDIR gets report.html,
results.csv, table.tex, plots as PDF and SVG, and every prediction.

A SPEC is a name, then any settings: front:dummies=500:max-window=7. Several
values, as in front:dummies=500,1000,1700, are each tried. A classifier's SPEC may
end in @SET, for other features than its own. The help of defend and of eval lists
the settings.

Run an interrupted command again, and it goes on where it stopped. With --force,
the trainings of the report that it replaces are not repeated either.

The defenses:
` + describeTable(compare.DefenseTable()) + `

The classifiers:
` + describeTable(classify.Table()),
		Example: `  cellshift compare demo/entry report --defense none,front,regulator,tamaraw --classifier kfp,svm
  cellshift compare traces sweep --defense none --defense front:dummies=500,1700,5000 --classifier rf
  cellshift compare exit table3 --train morphed --test entry --defense none --classifier df`,
		Args: cli.ExactArgs(2),
	}
	c := &compareFlags{}
	c.addFlags(cmd)
	show := cli.ReportFlag(cmd)
	c.reading = readFlags(cmd)
	c.trimInputByDefault(cmd)
	cli.DeclareArgs(cmd, cli.Traces, cli.Output)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := c.parse(cmd); err != nil {
			return cli.Usagef("%w", err)
		}
		results, err := run.Compare(cmd.Context(), c.makeConfig(cmd, args[0], args[1]))
		if err != nil {
			return blameUsage(err)
		}
		defer cli.Summarize(cmd, c.Notes, "wrote %s to %s (%s, %d reused)", cli.Plural(int64(len(results.Results)), "result"),
			filepath.Join(args[1], compare.PageName), cli.Plural(int64(results.Trained), "new training"), results.Reused)
		return show(results)
	}
	return cmd
}

func (c *compareFlags) addFlags(cmd *cobra.Command) {
	e, flags := &c.Experiment, cmd.Flags()
	flags.SortFlags = false
	flags.StringArrayVar(&c.defenses, "defense", nil, "a defense's `SPEC`, or several parted by commas; may be repeated")
	flags.StringArrayVar(&c.classifiers, "classifier", nil, "a classifier's `SPEC`, likewise")
	for name, words := range map[string][]string{"defense": compare.DefenseTable().Names(), "classifier": classify.Table().Names()} {
		// It fails only for a flag that doesn't exist.
		_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
	}
	flags.StringVar(&c.set, "set", "", "the `NAME` of the features for each classifier with no @SET (default: its own)")
	flags.StringVar(&c.python, "python", "",
		"run the neural networks in `ENV`: the path of a Python, or of its environment (default python3)")
	flags.StringArrayVar(&c.trains, "train", nil, "train on `IN2` too, as on IN but apart from it; may be repeated")
	flags.StringArrayVar(&c.tests, "test", nil, "test on `IN2`, in place of cross-validation; may be repeated")
	countFlag(cmd, &e.Folds, "folds", "cross-validate in `K` folds (default 10, or as many as the rarest label can fill)", 1000)
	foldByFlag(cmd, e)
	choiceFlag(cmd, &e.Setting, "setting", "the setting (default: multi-label with background, else closed)",
		experiment.Closed, experiment.MultiLabel)
	worldFlags(cmd, e)
	simulationFlags(cmd, &c.Simulation)
	flags.Lookup("copies").Usage = "train on `N` defended copies of each trace, which stay on one side of every split"
	c.execTimeout = defense.DefaultTimeout
	flags.Var(setting.Duration(&c.execTimeout, time.Millisecond, time.Hour), "exec-timeout",
		"wait at most so many `SECONDS` for an exec: defense to answer one trace")
	flags.Uint64Var(&e.Seed, "seed", 1, "the seed `S` of all random choices")
	cli.ForceFlag(cmd)
	cli.DeclareFlags(cmd, cli.Traces, "train", "test")
}

// parse reads the SPECs, and refuses flags that would have no effect.
func (c *compareFlags) parse(cmd *cobra.Command) (err error) {
	changed := cmd.Flags().Changed
	switch {
	case len(c.tests) > 0 && (changed("folds") || changed("fold-by")):
		return errors.New("--folds and --fold-by apply only to cross-validation, not with --test")
	case c.Experiment.Setting == experiment.Closed && (changed("base-rate") || changed("max-background")):
		return errors.New("--base-rate and --max-background apply only to an open world")
	case len(c.tests) == 0 && changed("independent"):
		return errors.New("--independent applies only with --test")
	case c.Experiment.Folds == 1:
		return errors.New("--folds must be 2 or more")
	case changed("monitored") && len(c.Experiment.Monitored) == 0:
		return errors.New("--monitored names no label")
	}
	c.Experiment.Notes = c.Notes
	c.Experiment.Log = func(message string) { cli.LogMessage(cmd, message) }
	c.Simulation.KeepSetupCells = !c.Filter.FromBegin
	if c.Defenses, err = compare.ParseDefenses(c.defenses...); err != nil {
		return err
	}
	for _, d := range c.Defenses {
		if simulator, ok := d.Defense.(*defense.Exec); ok {
			simulator.Timeout = c.execTimeout
		}
	}
	c.Attacks, err = compare.ParseAttacks(c.set, c.classifiers...)
	if err != nil || c.python == "" {
		return err
	}
	return compare.UsePython(c.Attacks, c.python)
}

func (c *compareFlags) makeConfig(cmd *cobra.Command, in, out string) run.CompareConfig {
	config := run.CompareConfig{Comparison: c.Comparison, Train: []pipeline.Source{c.source(cmd, in)}, OutputDir: out}
	for _, name := range c.trains {
		config.Train = append(config.Train, c.second().source(cmd, name))
	}
	for _, name := range c.tests {
		config.Test = append(config.Test, c.second().source(cmd, name))
	}
	config.Watch = func(progress func() (done, total int64)) func() {
		return cli.ShowProgress("defend, train and test", progress)
	}
	if term.IsTerminal(int(os.Stderr.Fd())) {
		config.OnResult = func(r *compare.Result, _ *experiment.Report) error {
			cli.LogMessage(cmd, r.String())
			return nil
		}
	}
	return config
}
