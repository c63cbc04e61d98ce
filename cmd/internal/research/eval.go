package research

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/eval/classify"
	"github.com/cellshift/cellshift/eval/experiment"
	"github.com/cellshift/cellshift/eval/run"
	"github.com/cellshift/cellshift/internal/plot"
	"github.com/cellshift/cellshift/pipeline"
)

// evalFlags holds the flags of eval.
type evalFlags struct {
	*reading
	experiment.Experiment
	config run.EvalConfig
	tests  []string
	valid  string
}

func evalCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "eval IN",
		Short: "Train a classifier on labelled traffic and measure how well it does",
		Long: `Cross-validate a classifier on IN, or train it on IN and test it on --test. Both
may be traces, captures, or a file from 'cellshift features'. Copies of a trace
and legs of one load share a fold, and a test set that shares an id with IN is
refused, unless you give --independent.

Instances with no label are the background of an open world. If all have labels,
name the monitored ones, or those that mean background. Unless --c and --gamma
are given, the SVM searches for them within each training set.

The classifiers:
` + describeTable(classify.Table()) + `

The ten from df to tmwf are neural networks, and need PyTorch. The feature sets:
` + usualSets(),
		Example: `  cellshift eval traces --set cumul --classifier svm --c 2048 --gamma 2
  cellshift eval morphed --test later --classifier kfp --plot curve.pdf --confusion confusion.pdf
  cellshift eval morphed --test entry --test exit --classifier df --resume progress
  cellshift eval captures --monitored-file keywords.txt --base-rate 100 --max-background 5000`,
		Args: cli.ExactArgs(1),
	}
	e := &evalFlags{}
	e.Folds, e.Sites, e.MinTests = 10, 200, 30
	flags := cmd.Flags()
	flags.SortFlags = false
	classifiers := addTableFlags(cmd, classify.Table(), "classifier", "svm", sharedFlag)
	flags.StringVar(&e.config.Set, "set", "", "the feature set's `NAME` (default: the classifier's own, listed above)")
	flags.StringArrayVar(&e.tests, "test", nil, "test on `IN2`, in place of cross-validation; may be repeated")
	flags.StringVar(&e.valid, "valid", "", "df to exec: choose the epoch on `SET` (default: a tenth of the training set)")
	countFlag(cmd, &e.Folds, "folds", "cross-validate in `K` folds (default 10)", 1000)
	foldByFlag(cmd, &e.Experiment)
	choiceFlag(cmd, &e.Setting, "setting", "the setting (default: multi-label with background, else closed)",
		experiment.Closed, experiment.MultiLabel, experiment.BinaryLabel, experiment.TwoStage, experiment.Natural)
	worldFlags(cmd, &e.Experiment)
	flags.StringVar(&e.config.FirstSet, "first-set", "",
		"two-stage: the `NAME` of the first stage's feature set (default: cumul, or a network's own)")
	countFlag(cmd, &e.TrainDays, "train-days", "natural: train on the first `N` days (default 7, or all with --test)", 1_000_000)
	countFlag(cmd, &e.Sites, "sites", "natural: take the `N` most visited sites (default 200)", 1_000_000)
	countFlag(cmd, &e.MinTests, "min-tests", "natural: leave out sites with fewer than `N` test visits (default 30)", 1_000_000)
	flags.BoolVar(&e.Shuffle, "shuffle-labels", false, "deal the training labels out at random, to see what chance gives")
	flags.Uint64Var(&e.Seed, "seed", 1, "the seed `S` of all random choices")
	flags.StringVar(&e.config.Predictions, "predictions", "", "write each instance's prediction to a CSV `FILE`")
	flags.StringVar(&e.config.Plot, "plot", "", "draw precision against recall in `FILE`: "+plot.Endings)
	flags.StringVar(&e.config.Curve, "curve", "", "write the points of that curve to a CSV `FILE`")
	flags.StringVar(&e.config.Confusion, "confusion", "", "write the confusion matrix to `FILE`: CSV, or a picture if "+plot.Endings)
	cli.ForceFlag(cmd)
	show := cli.ReportFlag(cmd)
	e.reading = readFlags(cmd)
	e.trimInputByDefault(cmd)
	cli.DeclareArgs(cmd, cli.Traces)
	cli.DeclareFlags(cmd, cli.Traces, "test", "valid")
	cli.DeclareFlags(cmd, cli.Output, "predictions", "plot", "curve", "confusion")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := e.check(cmd, args[0]); err != nil {
			return cli.Usagef("%w", err)
		}
		choice, err := classifiers.chosen()
		if err != nil {
			return err
		}
		e.config.Attack = choice.Value
		e.config.Train = e.source(cmd, args[0])
		for _, test := range e.tests {
			e.config.Tests = append(e.config.Tests, e.second().source(cmd, test))
		}
		if e.valid != "" {
			e.config.Valid = new(e.second().source(cmd, e.valid))
		}
		e.Log = func(message string) { cli.LogMessage(cmd, message) }
		e.config.Watch = func(progress func() (done, total int64)) func() {
			tightenHeap()
			return cli.ShowProgress("train and test", progress)
		}
		e.Notes = e.reading.Notes

		e.config.Experiment = e.Experiment
		reports, err := run.Evaluate(cmd.Context(), e.config)
		if err != nil {
			return blameUsage(err)
		}
		tested := 0
		for _, report := range reports {
			tested += report.Tested
		}
		defer cli.Summarize(cmd, e.reading.Notes, "tested %s with %s on %s in the %s setting",
			cli.Plural(int64(tested), "instance"), choice.Name, cli.Plural(int64(reports[0].Features), "feature"), reports[0].Setting)
		if len(reports) > 1 {
			return show(experiment.NameReports(e.tests, reports))
		}
		return show(reports[0])
	}
	return cmd
}

// usualSets names each classifier's own features.
func usualSets() string {
	var names []string
	users := map[string][]string{}
	for _, entry := range classify.Table() {
		attack, _ := entry.New()
		set := attack.Set
		if attack.KeywordSet != "" {
			set += ", or " + attack.KeywordSet + " in a second stage"
		}
		if users[set] == nil {
			names = append(names, set)
		}
		users[set] = append(users[set], entry.Name)
	}
	var lines []string
	for _, set := range names {
		lines = append(lines, "  "+strings.Join(users[set], ", ")+": "+set)
	}
	return strings.Join(lines, "\n")
}

// check refuses flags that would have no effect.
func (e *evalFlags) check(cmd *cobra.Command, in string) error {
	natural := e.Setting == experiment.Natural
	for _, rule := range []struct {
		flags   string
		applies bool
		where   string
	}{
		{"folds fold-by", e.tests == nil && !natural, "to cross-validation, not with --test or --setting natural"},
		{"base-rate max-background", e.Setting != experiment.Closed, "to an open world"},
		{"independent", e.tests != nil || e.valid != "", "with --test or --valid"},
		{"first-set", e.Setting == experiment.TwoStage, "with --setting two-stage"},
		{"train-days min-tests", natural, "with --setting natural"},
		{"sites", natural && e.Monitored == nil, "with --setting natural, where no labels are named as monitored"},
	} {
		for name := range strings.FieldsSeq(rule.flags) {
			if cmd.Flags().Changed(name) && !rule.applies {
				return fmt.Errorf("--%s applies only %s", name, rule.where)
			}
		}
	}
	notStdin := func(name string) bool { return name != pipeline.Stdio }
	fromStdin := slices.DeleteFunc(append([]string{in, e.valid}, e.tests...), notStdin)
	switch {
	case e.Folds < 2:
		return errors.New("--folds must be 2 or more")
	case len(fromStdin) > 1:
		return errors.New("only one of IN, --valid and --test can be standard input")
	case slices.Contains(e.tests, ""):
		return errors.New("--test names no input")
	case cmd.Flags().Changed("monitored") && len(e.Monitored) == 0:
		return errors.New("--monitored names no label")
	}
	return checkFileFlags(cmd, "predictions", "plot", "curve", "confusion")
}

// checkFileFlags refuses outputs that would mix with the report or replace each other.
func checkFileFlags(cmd *cobra.Command, names ...string) error {
	users := map[string]string{}
	for _, name := range names {
		given := cmd.Flags().Lookup(name).Value.String()
		if given == "" {
			continue
		}
		if given == pipeline.Stdio {
			return fmt.Errorf("the report goes to standard output, so --%s needs a file", name)
		}
		path, err := filepath.Abs(given)
		if err != nil {
			return err
		}
		if other, taken := users[path]; taken {
			return fmt.Errorf("--%s and --%s name the same file", other, name)
		}
		users[path] = name
	}
	return nil
}
