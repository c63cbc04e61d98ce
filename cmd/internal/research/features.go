package research

import (
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/eval/features"
	"github.com/cellshift/cellshift/eval/run"
	"github.com/cellshift/cellshift/internal/plot"
	"github.com/cellshift/cellshift/pipeline"
)

func featuresCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "features IN [OUT] --set NAME",
		Short: "Compute feature vectors from traces or captures, or rank sets of features",
		Long: `Write one vector of features for each trace or capture, as .svm (libsvm text),
.csv or .npz; an OUT of - prints CSV. IN may also be such a file.

The sets, in any letter case:
  ` + wrapWords(features.SetNames(), 76) + `
NAME:N cuts or pads a sequence to N values, and NAME+NAME joins sets.`,
		Example: `  cellshift features captures keywords.svm --set aggr4
  cellshift features later test.svm --set aggr4 --classes keywords.svm
  cellshift features demo/entry first.npz --set directions:1000
  cellshift features captures --rank --set total,cumulTLS,aggr4 --plot pca.svg`,
		Args: cobra.RangeArgs(1, 2),
	}
	input, show := readFlags(cmd), cli.ReportFlag(cmd)
	input.trimInputByDefault(cmd)
	var job run.FeaturesConfig
	cmd.Flags().StringSliceVar(&job.Sets, "set", nil, "the `NAME` of a set; --rank and --plot take several, with commas")
	cmd.Flags().StringVar(&job.Classes, "classes", "",
		"number the labels as `PATH` does: a file of features, a data set's directory, or a list of labels")
	cmd.Flags().BoolVar(&job.Rank, "rank", false, "print how well each set tells the labels apart (Kruskal-Wallis)")
	cmd.Flags().StringVar(&job.Plot, "plot", "", "draw each set's first two principal components in `FILE`: "+plot.Endings)
	cli.ForceFlag(cmd)
	cli.DeclareArgs(cmd, cli.Traces, cli.Output)
	cli.DeclareFlags(cmd, cli.File, "classes")
	cli.DeclareFlags(cmd, cli.Output, "plot")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		job.From = input.source(cmd, args[0])
		if len(args) > 1 {
			job.Out = args[1]
		}
		if err := checkFeatureFlags(cmd, &job); err != nil {
			return err
		}

		done, err := run.ComputeFeatures(cmd.Context(), job)
		if err != nil {
			return blameUsage(err)
		}
		traces := cli.Plural(int64(done.Rows), "trace")
		if job.Out == "" {
			defer cli.Summarize(cmd, input.Notes, "compared %s on %s", cli.Plural(int64(len(job.Sets)), "set"), traces)
		} else {
			cli.Summarize(cmd, input.Notes, "wrote %s for each of %s", cli.Plural(int64(done.Cols), "feature"), traces)
		}
		if !job.Rank {
			return nil
		}
		return show(done.Ranking)
	}
	return cmd
}

func wrapWords(words []string, width int) string {
	lines := []string{words[0]}
	for _, word := range words[1:] {
		if last := &lines[len(lines)-1]; len(*last)+1+len(word) <= width {
			*last += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return strings.Join(lines, "\n  ")
}

// checkFeatureFlags refuses flags that would have no effect, and sets the default sets.
func checkFeatureFlags(cmd *cobra.Command, j *run.FeaturesConfig) error {
	stored := j.From.HoldsFeatures()
	switch {
	case j.Out == "" && !j.Rank && j.Plot == "":
		return cli.Usagef("give OUT, --rank or --plot")
	case j.Out == pipeline.Stdio && j.Rank:
		return cli.Usagef("the features and the --rank table can't both go to standard output")
	case cmd.Flags().Changed("json") && !j.Rank:
		return cli.Usagef("--json is for the table of --rank")
	case j.Classes != "" && (j.Out == "" || j.Out == pipeline.Stdio || strings.EqualFold(filepath.Ext(j.Out), ".csv")):
		return cli.Usagef("--classes applies only to an OUT with class numbers: .svm or .npz")
	case stored && j.Sets != nil:
		return cli.Usagef("%s already holds features, so --set can't apply", j.From.Name)
	case stored:
		j.Sets = []string{j.From.Name}
	case j.Out != "" && len(j.Sets) != 1:
		return cli.Usagef("choose one --set for OUT, such as aggr4, cumul or total+resptotal")
	case len(j.Sets) == 0:
		j.Sets = features.RankedSets
	}
	return nil
}
