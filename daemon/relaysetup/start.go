package relaysetup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cellshift/cellshift/internal/torrc"
)

const (
	optionsVariable = "CELLTRACE_OPTIONS"
	optionsHeader   = "# Options for the patched tor alone, which override its torrc. Restart tor after a change.\nSafeLogging 1\n"
	defaultsPath    = "/usr/share/tor/tor-service-defaults-torrc"
	verifyTimeout   = time.Minute

	// systemd refuses a unit's sixth quick start, so the stock tor gets the fourth.
	// The window also holds three starts that each reach the unit's timeout of five minutes.
	maxCrashes  = 3
	crashWindow = 20 * time.Minute
)

// BeforeStart selects the program that an instance is about to start, and gives it
// the recording options only if it accepts them.
func (h *Host) BeforeStart(ctx context.Context, i Instance) error {
	return h.updateState(func(s *state) error {
		delete(s.Refusals, i)
		err := errors.Join(os.RemoveAll(h.Path(i.envPath())), h.refreshTor(ctx, s))
		if !s.Managed || s.Sum == "" {
			return err
		}

		options, refusal := h.readOptions(i)
		if refusal == nil {
			refusal = h.verifyConfig(ctx, torPath, i, options)
		}
		if refusal != nil {
			err = errors.Join(err, h.moveTorrcOptions(i, true))
			if torrcErr := h.verifyConfig(ctx, torPath, i, ""); torrcErr != nil {
				if h.verifyConfig(ctx, stockPath, i, "") != nil {
					return err // the torrc stops every tor alike, and tor reports why
				}
				return h.rejectBuild(s, fmt.Sprintf("the patched tor refuses %s: %v", i.torrcPath(), torrcErr))
			}
			h.logf("starting with recording off: %v", refusal)
			s.Refusals[i], options = summarizeError(refusal.Error()), ""
		}
		if h.countCrashes(ctx, s, i) >= maxCrashes {
			return h.rejectBuild(s, i.torUnit()+" kept failing on the patched tor")
		}
		if options == "" {
			return err
		}
		return errors.Join(err, h.WriteFile(i.envPath(), formatEnvFile(options), 0o600))
	})
}

// BeforeReload makes sure that the torrc has no line of the patch's, on which a stock tor would exit.
func (h *Host) BeforeReload(i Instance) error {
	return h.updateState(func(s *state) error {
		if !s.Managed {
			return nil
		}
		return h.moveTorrcOptions(i, false)
	})
}

// refreshTor selects the program, and moves the patch's lines out of every torrc.
func (h *Host) refreshTor(ctx context.Context, s *state) error {
	err := h.selectTorBinary(ctx, s)
	for _, i := range h.listInstances() {
		if s.Managed {
			err = errors.Join(err, h.moveTorrcOptions(i, false))
		}
	}
	return err
}

// moveTorrcOptions copies the patch's lines from the operator's torrc, where an earlier release or the
// operator has put them, to the options file. It comments them out, unless the patched tor at torPath
// is too old to read optionsVariable and force is false. A torrc without such lines is never written.
func (h *Host) moveTorrcOptions(i Instance, force bool) error {
	lines := torrc.ExtractPatchOptions(h.Path(i.torrcPath()))
	if lines == "" {
		return nil
	}
	if err := h.appendOptions(i, lines); err != nil {
		return err
	}
	if program := h.ReadFile(torPath); !force && isPatched(program) && !strings.Contains(program, optionsVariable) {
		return nil
	}
	h.logf("moving the CellTrace lines of %s to %s", i.torrcPath(), i.optionsPath())
	return torrc.CommentOutPatchOptions(h.Path(i.torrcPath()))
}

func (h *Host) appendOptions(i Instance, lines string) error {
	text := optionsHeader
	if h.Exists(i.optionsPath()) {
		text = strings.TrimSuffix(h.ReadFile(i.optionsPath()), "\n") + "\n"
	}
	if strings.HasSuffix(text, "\n"+lines) {
		return nil
	}
	return h.WriteFile(i.optionsPath(), text+lines, 0o644)
}

// readOptions expands includes, since tor's sandbox and AppArmor profile may not let it read them.
func (h *Host) readOptions(i Instance) (string, error) {
	if !h.Exists(i.optionsPath()) {
		return "", nil
	}
	return torrc.Flatten(h.Path(i.optionsPath()))
}

func formatEnvFile(options string) string {
	escaper := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`")
	return optionsVariable + `="` + escaper.Replace(options) + "\"\n"
}

var configError = regexp.MustCompile(`\[warn\] Failed to parse/validate config: (.*)`)

// verifyConfig checks, as Debian's unit does, whether program would start as this instance with these options.
func (h *Host) verifyConfig(ctx context.Context, program string, i Instance, options string) error {
	template := defaultsPath
	if i != Default {
		template += "-instances"
	}
	defaults := i.envPath() + ".defaults"
	if err := h.WriteFile(defaults, strings.ReplaceAll(h.ReadFile(template), "@@NAME@@", string(i)), 0o600); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, verifyTimeout)
	defer cancel()
	log, err := h.Output(ctx, "env", optionsVariable+"="+options, h.Path(program),
		"--defaults-torrc", h.Path(defaults), "-f", h.Path(i.torrcPath()), "--RunAsDaemon", "0", "--verify-config")
	if match := configError.FindStringSubmatch(log); err != nil && match != nil {
		return errors.New(strings.TrimSuffix(match[1], "."))
	}
	return err
}

// countCrashes records a start that follows a failure. A restart by the operator resets the count.
func (h *Host) countCrashes(ctx context.Context, s *state, i Instance) int {
	if restartCount, _ := strconv.Atoi(h.GetProperty(ctx, i.torUnit(), "NRestarts")); restartCount == 0 {
		delete(s.Crashes, i)
		return 0
	}
	recent := slices.DeleteFunc(s.Crashes[i], func(at time.Time) bool { return time.Since(at).Abs() > crashWindow })
	s.Crashes[i] = append(recent, time.Now())
	return len(s.Crashes[i])
}

// rejectBuild goes back to the stock tor until the next update, since each retry would end the users' circuits.
func (h *Host) rejectBuild(s *state, reason string) error {
	h.logf("%s", reason)
	s.Failure, s.Rejected = summarizeError(reason), s.Built
	return h.useStockTor(s)
}
