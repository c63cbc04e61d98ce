package research

// This file has the flags that eval and compare share.

import (
	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/eval/experiment"
	"github.com/cellshift/cellshift/internal/list"
	"github.com/cellshift/cellshift/internal/setting"
)

func foldByFlag(cmd *cobra.Command, e *experiment.Experiment) {
	choiceFlag(cmd, &e.FoldBy, "fold-by", "draw folds by --seed (the default), or put a label's n-th instance in fold n mod K",
		experiment.FoldBySeed, experiment.FoldByOrder)
}

// worldFlags adds the flags that say how the sets are related, what is monitored, and what is background.
func worldFlags(cmd *cobra.Command, e *experiment.Experiment) {
	flags := cmd.Flags()
	flags.BoolVar(&e.Independent, "independent", false, "the sets are different page loads, even where their ids are equal")
	flags.StringSliceVar(&e.Monitored, "monitored", nil, "monitor only these `LABELS`, parted by commas; the rest are background")
	flags.Func("monitored-file", "monitor only the labels in `FILE`, one to a line", func(path string) error {
		labels, err := list.Items(path)
		e.Monitored = append(e.Monitored, labels...)
		return err
	})
	flags.StringSliceVar(&e.Background, "background", nil,
		"read these `LABELS` as no label: several sites, or one label that stands for many")
	countFlag(cmd, &e.MaxBackground, "max-background", "take at most `N` background instances from each set, by --seed", 1_000_000_000)
	flags.Func("base-rate", "give r-precision at `R` background visits for each monitored one (default 20)",
		setting.Number(&e.BaseRate, 0.001, 1e9).Set)
	cli.DeclareFlags(cmd, cli.File, "monitored-file")
}
