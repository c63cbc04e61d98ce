// Package study makes, describes and ends a study: the keys and settings with
// which a reviewed measurement records a sample of other people's circuits.
package study

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"filippo.io/age"
	"github.com/BurntSushi/toml"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/internal/output"
)

// The names of what New writes. All but the secret key are in RelaySubdir.
const (
	SecretKeyFile = "secret.key"
	RelaySubdir   = "relay"
	LabelKeyFile  = "label.key"
	TorrcFile     = "torrc"
	ConfigFile    = "cellshift.toml"
)

// The share of circuits that tor draws, in percent.
const (
	DefaultPercent = 2
	MaxPercent     = 20
)

// DefaultRelayDir is where Debian's AppArmor profile lets tor read.
const DefaultRelayDir = "/etc/tor/cellshift-study"

const keySize = 32

// A Plan is what the researcher chooses of a study.
type Plan struct {
	Review   string // the reference of the safety board's review
	End      config.Date
	Percent  float64
	RelayDir string // where each relay will have its copy of RelaySubdir
}

// Check reports the first fault of a study that would start now.
func (p Plan) Check(now time.Time) error {
	switch left := p.End.Time().Sub(now); {
	case strings.TrimSpace(p.Review) == "":
		return option.Errorf("{review} is needed: the reference of the Tor Research Safety Board's review, " +
			"without which no relay may run a study")
	case len(p.Review) > 500 || !isLine(p.Review):
		return option.Errorf("{review} must be one line of text, of at most 500 bytes")
	case p.End == "":
		return option.Errorf("{end} YYYY-MM-DD is needed: the day on which recording stops")
	case left <= 0:
		return option.Errorf("{end} %s is not after today (UTC)", p.End)
	case left > config.StudyMaxDays*24*time.Hour:
		return option.Errorf("{end} %s is more than the limit of %d days off", p.End, config.StudyMaxDays)
	case !isShare(p.Percent):
		return option.Errorf("{percent} must be above 0 and at most %d", MaxPercent)
	case !filepath.IsAbs(p.RelayDir) || !isLine(p.RelayDir):
		return option.Errorf("{relay-dir} must be a whole path, which starts with /")
	}
	return nil
}

func isShare(percent float64) bool { return percent > 0 && percent <= MaxPercent }

func isLine(s string) bool { return utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl) }

const torrcText = `# A study's lines for an exit relay that runs the tor built by
# "cellshift build-tor". %%include this file in /etc/cellshift/default.torrc,
# or without the Debian package in the torrc, and
# restart tor. Once the study is over, tor records nothing and they can go.
CellTraceMode study
CellTraceStudyPercent %g
CellTraceStudyEnd %s
CellTraceStudyKeyFile "%s"
CellTraceMaxCells %d
SafeLogging 1
`

const configText = `# A study's settings for "cellshift run --config FILE". They hold no secret.
# Add the relay's own, such as tor.control or [nats], as in any other config.

[tor]
mode = "study"

[study]
%s
# Day 1, and the day on which recording stops, in UTC.
start = "%s"
end = "%s"

# Batches are sealed to this key. Its secret half must never be on a relay.
public_key = "%s"

# A tor with another label key is refused.
label_key_id = "%s"

# Traces wait in memory for this long, or until they fill this much of it.
seal_every = "1h"
max_memory = "64MiB"
`

// New writes the keys and settings of a study that starts now into dir, which
// only its owner can read. Only a forced job replaces a study that is there, and with
// it the key to its traces.
func New(dir string, p Plan, now time.Time, job *output.Job) error {
	if err := p.Check(now); err != nil {
		return err
	}
	if entries, _ := os.ReadDir(dir); len(entries) > 0 && !job.Force {
		return option.Errorf("%s already exists; choose another directory, "+
			"since {force} would replace a study's keys and leave its traces unreadable", dir)
	}
	secret, err := age.GenerateX25519Identity()
	if err != nil {
		return err
	}
	labelKey := make([]byte, keySize)
	_, _ = rand.Read(labelKey) // never fails
	review, err := toml.Marshal(map[string]string{"review": strings.TrimSpace(p.Review)})
	if err != nil {
		return err
	}
	keyPath := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(filepath.Join(p.RelayDir, LabelKeyFile))

	job.KeepPrivate()
	directory, err := job.CreateDir(dir, output.Study)
	if err != nil {
		return err
	}
	defer directory.Abort()
	relay := filepath.Join(directory.Path, RelaySubdir)
	if err := os.Mkdir(relay, 0o700); err != nil {
		return err
	}
	secretText := fmt.Sprintf("# Opens the study's traces. Keep it off every relay.\n# public key: %s\n%s\n", secret.Recipient(), secret)
	configContent := fmt.Sprintf(configText, review, config.DateOf(now), p.End, secret.Recipient(), keyID(labelKey))
	for path, text := range map[string]string{
		filepath.Join(directory.Path, SecretKeyFile): secretText,
		filepath.Join(relay, LabelKeyFile):           fmt.Sprintf("%x\n", labelKey),
		filepath.Join(relay, TorrcFile):              fmt.Sprintf(torrcText, p.Percent, p.End, keyPath, config.StudyMaxCells),
		filepath.Join(relay, ConfigFile):             configContent,
	} {
		if err := job.WriteFile(path, []byte(text)); err != nil {
			return err
		}
	}
	return directory.Commit()
}

// keyID names a label key as tor does.
func keyID(key []byte) string {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte("key:id"))
	return fmt.Sprintf("hmac-%x", mac.Sum(nil)[:16])
}
