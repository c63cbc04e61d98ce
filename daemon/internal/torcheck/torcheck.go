// Package torcheck decides whether a tor is the one that a config describes. The daemon and `doctor` share it.
package torcheck

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/internal/setup"
	"github.com/cellshift/cellshift/internal/text"
	"github.com/cellshift/cellshift/torctl"
)

// optionsFile is where the CellTrace options are: with the Debian package, not in the torrc.
const optionsFile = "tor's options (/etc/cellshift/default.torrc or NAME.torrc, or without the package, the torrc)"

// StudyOver is the problem and the fix once a study has ended. `study end` finds the key through the torrc, so it comes first.
const StudyOver = "the study is over, so tor records nothing; " +
	"run `cellshift study end` if you have not, and then take the study's lines out of the config and " + optionsFile

// GetDialConfig reads the password afresh, so that it can change with tor's.
func GetDialConfig(t *config.TorConfig) (torctl.Config, error) {
	cfg := torctl.Config{Address: t.Control, CookieFile: t.CookieFile, Timeout: time.Duration(t.Timeout)}
	if t.PasswordFile == "" {
		return cfg, nil
	}
	password, err := text.ReadSecret(t.PasswordFile)
	if path, ok := errors.AsType[*os.PathError](err); ok {
		err = path.Err // the path may be the password itself, put there by mistake
	}
	if err != nil {
		return cfg, setup.New("cannot read tor.password_file: "+err.Error(),
			"it must name a file that holds the password and that the daemon's user can read")
	}
	cfg.Password = password
	if password == "" {
		return cfg, setup.New("the file named by tor.password_file is empty", "put the control port's password in it")
	}
	return cfg, nil
}

// Verify refuses a tor whose mode or study is not cfg's. isOver says that its study records no more.
func Verify(cfg *config.Config, conn *torctl.Conn, torMode string) (isOver bool, err error) {
	if err := checkMode(torMode, cfg.Tor.Mode); err != nil {
		return false, Explain(&cfg.Tor, err)
	}
	return checkStudy(cfg, conn)
}

// checkMode lets through only the mode that the operator chose. Each mode makes
// its own promises to Tor's users, and this daemon's sinks may not keep another's.
func checkMode(tor, expected string) error {
	problem := fmt.Sprintf("tor has CellTraceMode %.20q, but this daemon is set up for %q", tor, expected)
	fix := fmt.Sprintf("put CellTraceMode %s in %s and restart tor (a reload is not enough)", expected, optionsFile)
	switch tor {
	case expected:
		return nil
	case "off":
		problem = "tor has CellTraceMode off, so it records nothing"
		switch expected {
		case config.Consent:
			fix = "put CellTraceMode consent and a CellTraceTokenFile in " + optionsFile + ", and restart tor (a reload is not enough)"
		case config.Study:
			fix = "if the study has been ended, take its lines out of the config too, or stop the daemon; otherwise " + fix
		}
	case config.Study:
		fix = "a study's traces must be sealed, so run the daemon with the config that `cellshift study new` made, or " + fix
	case config.Consent, config.Testnet:
		if expected == config.Study {
			break
		}
		fix = fmt.Sprintf("set mode = %q under [tor] in the config, or %s", tor, fix)
	}
	return setup.New(problem, fix)
}

// checkStudy refuses a tor in study mode whose study is not the config's, or
// for whose network the config is too lax. over says that it records no more.
func checkStudy(c *config.Config, conn *torctl.Conn) (over bool, err error) {
	if c.Tor.Mode != config.Study {
		return false, nil
	}
	tor, err := conn.Study()
	const sameStudy = "use the torrc lines, the label key and the config that one `cellshift study new` made, and restart tor"
	switch expected := &c.Study; {
	case err != nil:
	case tor.Over: // it sends no trace, and may have no key to compare
	case expected.LabelKeyID != "" && tor.KeyID != expected.LabelKeyID:
		err = setup.New("tor's label key is not the one that study.label_key_id names", sameStudy)
	case tor.End.After(expected.End.Time()):
		err = setup.New(fmt.Sprintf("tor records until %s, but study.end is %s", config.DateOf(tor.End), expected.End), sameStudy)
	case !tor.Private && time.Duration(expected.SealEvery) < config.StudyMinInterval:
		err = setup.New("study.seal_every is under 10 minutes, and tor is not in a private test network", `set it to "10m" or more`)
	}
	return tor.Over, err
}
