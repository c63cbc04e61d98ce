package config

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A Size is a number of bytes, written as 1048576, "64MiB" or "1.5 GB".
type Size int64

const maxSize = 1 << 50

var sizeUnits = map[string]float64{
	"": 1, "b": 1,
	"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
	"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
	"k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40,
}

// UnmarshalText reads a size, with its unit in any letter case.
func (s *Size) UnmarshalText(text []byte) error {
	trimmed := strings.TrimSpace(string(text))
	unit := strings.TrimLeft(trimmed, "0123456789.")
	n, err := strconv.ParseFloat(strings.TrimSuffix(trimmed, unit), 64)
	scale, known := sizeUnits[strings.ToLower(strings.TrimSpace(unit))]
	if err != nil || !known {
		return fmt.Errorf(`%q is not a size such as "64MiB" or "1.5GB"`, text)
	}
	if n*scale > maxSize {
		return fmt.Errorf("%q is over the limit of %d TiB", text, maxSize>>40)
	}
	*s = Size(n * scale)
	return nil
}

// A Duration is a length of time, written as "90s", "1h30m" or "30d". A bare
// number is refused, since its unit would be a guess.
type Duration time.Duration

// UnmarshalText reads a duration, with its units in any letter case.
func (d *Duration) UnmarshalText(text []byte) error {
	trimmed := strings.ToLower(strings.ReplaceAll(string(text), " ", ""))
	parsed, err := time.ParseDuration(trimmed)
	if number, inDays := strings.CutSuffix(trimmed, "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16)
		parsed = time.Duration(days) * fullDay
	}
	if err != nil {
		return fmt.Errorf(`%q is not a duration such as "90s", "24h" or "30d"`, text)
	}
	*d = Duration(parsed)
	return nil
}

// MarshalText writes a duration as UnmarshalText reads it.
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

// A Retention is a Duration after which something is deleted.
type Retention Duration

var monthsOrMinutes = regexp.MustCompile(`(?i)^\s*[\d.]+\s*m\s*$`)

// UnmarshalText refuses "6m", whose writer most likely means months.
func (r *Retention) UnmarshalText(text []byte) error {
	if monthsOrMinutes.Match(text) {
		return fmt.Errorf(`%q could be months or minutes; write months as days, such as "180d", or minutes as in "0h6m"`, text)
	}
	return (*Duration)(r).UnmarshalText(text)
}

// MarshalText writes a retention as UnmarshalText reads it.
func (r Retention) MarshalText() ([]byte, error) { return Duration(r).MarshalText() }
