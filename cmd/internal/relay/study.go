package relay

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/daemon/study"
	"github.com/cellshift/cellshift/trace"
)

func studyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "study",
		Short: "Make, describe and end a reviewed measurement of real Tor use",
		Long: `A study records a small random sample of other people's exit circuits, with
hashed labels, in encrypted batches. Tor's rules for relay operators require the
Tor Research Safety Board's review first. Read docs/study.md and docs/privacy.md.`,
		Example: `  cellshift study new mystudy --review "TRSB 2027-01" --end 2027-03-31
  cellshift study sheet --config mystudy/relay/cellshift.toml
  cellshift study end --config mystudy/relay/cellshift.toml`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return cli.Usagef("expected new, sheet or end") },
	}
	cmd.AddCommand(studyNewCommand(), studySheetCommand(), studyEndCommand())
	return cmd
}

func studyNewCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "new DIR --review REFERENCE --end YYYY-MM-DD",
		Short: "Make a study's keys, torrc lines and config",
		Long: `Make a study in the new folder DIR. Run it on your own machine, not on a relay.

  DIR/secret.key   opens the traces; keep it off every relay, and don't lose it
  DIR/relay/       the label key, torrc lines and config, for all the study's relays

--force replaces a study's keys, after which nothing opens its traces.`,
		Example: `  cellshift study new mystudy --review "TRSB 2027-01" --end 2027-03-31`,
		Args:    cli.ExactArgs(1),
	}
	var plan study.Plan
	cli.ForceFlag(cmd)
	cmd.Flags().StringVar(&plan.Review, "review", "", "the `REFERENCE` of the Tor Research Safety Board's review")
	end := cmd.Flags().String("end", "", "stop recording at 00:00 UTC on this `DATE`, at most 180 days off")
	cmd.Flags().Float64Var(&plan.Percent, "percent", study.DefaultPercent, "record `N` in 100 exit circuits, at most 20")
	cmd.Flags().StringVar(&plan.RelayDir, "relay-dir", study.DefaultRelayDir, "the `FOLDER` to which each relay gets DIR/relay copied")
	cli.DeclareArgs(cmd, cli.Output)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := plan.End.UnmarshalText([]byte(*end)); err != nil {
			return cli.Usagef("--end: %w", err)
		}
		now := time.Now()
		if err := plan.Check(now); err != nil {
			return cli.Usagef("%w", err)
		}
		if err := study.New(args[0], plan, now, cli.JobOf(cmd)); err != nil {
			return err
		}
		cli.Summarize(cmd, &trace.Notes{}, "copy %s to %s on each relay, and keep %s off them all",
			filepath.Join(args[0], study.RelaySubdir), plan.RelayDir, filepath.Join(args[0], study.SecretKeyFile))
		return nil
	}
	return cmd
}

// studyFiles makes cmd run on a study's config and torrc, and print a report.
func studyFiles(cmd *cobra.Command, run func(config, torrc string, show func(cli.Report) error) error) *cobra.Command {
	config := cmd.Flags().StringP("config", "c", "", "the study's config `FILE`")
	torrc := cmd.Flags().String("torrc", "", "the relay's torrc `FILE` (default: default.torrc, NAME.torrc or torrc beside the config)")
	show := cli.ReportFlag(cmd)
	cmd.Args = cli.ExactArgs(0)
	cli.DeclareFlags(cmd, cli.File, "config", "torrc")
	cmd.RunE = func(*cobra.Command, []string) error {
		if *config == "" {
			return cli.Usagef("--config FILE is needed: the %s that `cellshift study new` made", study.ConfigFile)
		}
		return run(*config, cmp.Or(*torrc, study.FindOptionsFile(*config), filepath.Join(filepath.Dir(*config), study.TorrcFile)), show)
	}
	return cmd
}

func studySheetCommand() *cobra.Command {
	return studyFiles(&cobra.Command{
		Use:   "sheet --config FILE",
		Short: "Print what a study records, how that is protected and for how long",
		Long: `Print a data sheet to attach to an ethics application. Its figures come from the
config and the torrc, with any files that the torrc includes.`,
		Example: `  cellshift study sheet --config mystudy/relay/cellshift.toml > sheet.txt
  cellshift study sheet --config /etc/cellshift/cellshift.toml --torrc /etc/cellshift/default.torrc`,
	}, func(config, torrc string, show func(cli.Report) error) error {
		sheet, err := study.ReadSheet(config, torrc)
		if err != nil {
			return err
		}
		return show(sheet)
	})
}

func studyEndCommand() *cobra.Command {
	return studyFiles(&cobra.Command{
		Use:   "end --config FILE",
		Short: "Destroy a study's label key, and leave a dated record",
		Long: fmt.Sprintf(`Overwrite and remove the label key that the torrc or the relay's options file
(/etc/cellshift/default.torrc or NAME.torrc) names, and any copy beside the
torrc or the config. This can't be undone. A running tor then forgets the key,
records no more, and goes on relaying. The record is %s, beside
the config. Run it on every relay, and where the study was made.`, study.RecordFile),
		Example: `  cellshift study end --config mystudy/relay/cellshift.toml
  sudo cellshift study end --config /etc/cellshift/cellshift.toml --torrc /etc/cellshift/default.torrc`,
	}, func(config, torrc string, show func(cli.Report) error) error {
		ending, err := study.End(config, torrc, time.Now())
		if ending == nil {
			return err
		}
		return errors.Join(show(ending), err)
	})
}
