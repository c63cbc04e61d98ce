package config

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"filippo.io/age"
)

// The safeguards of a study, which no setting loosens.
const (
	StudyMaxDays  = 180
	StudyMaxCells = 5000
	// StudyMinBatch is the fewest draws that are sealed together. A draw is a circuit, or a conflux set.
	StudyMinBatch = 20
	// StudyMinInterval bounds study.seal_every, outside a test network.
	StudyMinInterval = 10 * time.Minute
)

const fullDay = 24 * time.Hour

// StudyConfig describes the study that a daemon in study mode records for.
type StudyConfig struct {
	Review     string   `toml:"review"` // the reference of the safety board's review
	Start      Date     `toml:"start"`  // day 1
	End        Date     `toml:"end"`    // the first day on which nothing is recorded
	PublicKey  string   `toml:"public_key"`
	LabelKeyID string   `toml:"label_key_id"`
	SealEvery  Duration `toml:"seal_every"`
	MaxMemory  Size     `toml:"max_memory"`
}

// A Date is a day in UTC, written YYYY-MM-DD. The zero Date is none.
type Date string

// DateOf returns the day of t.
func DateOf(t time.Time) Date { return Date(t.UTC().Format(time.DateOnly)) }

// Time returns the day's first moment, or the zero time.
func (d Date) Time() time.Time {
	t, _ := time.Parse(time.DateOnly, string(d))
	return t
}

// UnmarshalText also takes a TOML date without quotes, which arrives as its midnight.
func (d *Date) UnmarshalText(text []byte) error {
	day, _, _ := strings.Cut(strings.TrimSpace(string(text)), "T00:00:00")
	*d = Date(day)
	if day != "" && d.Time().IsZero() {
		return fmt.Errorf("%.40q is not a date, written YYYY-MM-DD", text)
	}
	return nil
}

// check reports the first bad value for a daemon in this mode, by its key.
func (s *StudyConfig) check(mode string) error {
	if mode != Study {
		return unless(s.Review == "" && s.PublicKey == "" && s.Start == "" && s.End == "",
			"a study is described here, but tor.mode is %q; set it to \"study\", or remove the section", mode)
	}
	_, badKey := s.ParseRecipient()
	length := s.End.Time().Sub(s.Start.Time())
	for _, err := range []error{
		unless(strings.TrimSpace(s.Review) != "",
			"review must give the reference of the safety board's review; `cellshift study new` writes a whole config"),
		unless(s.Start != "", "start must give the study's first day"),
		unless(s.End != "", "end must give the study's end date"),
		unless(length > 0 && length <= StudyMaxDays*fullDay, "end must be 1 to %d days after start", StudyMaxDays),
		badKey,
		unless(s.SealEvery >= Duration(time.Second) && s.SealEvery <= Duration(fullDay),
			"seal_every must be from %v (1s in a test network) to 24h", StudyMinInterval),
		// Even the longest traces then fill it only as a whole batch.
		unless(s.MaxMemory >= 2<<20 && s.MaxMemory <= 1<<30, `max_memory must be from "2MiB" to "1GiB"`),
	} {
		if err != nil {
			return err
		}
	}
	return nil
}

// ParseRecipient returns the public key. It never quotes the key, which may be the wrong one of the two.
func (s *StudyConfig) ParseRecipient() (age.Recipient, error) {
	if strings.Contains(strings.ToUpper(s.PublicKey), "AGE-SECRET-KEY") {
		return nil, errors.New("public_key holds a secret key, which must never be on a relay; make a new study")
	}
	keys, err := age.ParseRecipients(strings.NewReader(strings.TrimSpace(s.PublicKey)))
	if err != nil || len(keys) != 1 {
		return nil, errors.New("public_key must be one age public key, which starts with age1")
	}
	return keys[0], nil
}

// Day numbers the days of the study from 1.
func (s *StudyConfig) Day(now time.Time) uint32 {
	return 1 + uint32(max(0, now.Sub(s.Start.Time())/fullDay))
}

// IsPastStudyEnd reports whether c is for a study whose end date has come.
func (c *Config) IsPastStudyEnd() bool {
	return c.Tor.Mode == Study && time.Now().After(c.Study.End.Time())
}
