package study

import (
	"cmp"
	_ "embed"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/internal/option"
)

// A Sheet says what a study records, how that is protected and for how long.
type Sheet struct {
	Review       string      `json:"review"`
	Start        config.Date `json:"start"`
	End          config.Date `json:"end"`
	Days         int         `json:"days"`
	Percent      float64     `json:"percent"`
	MaxCells     int         `json:"max_cells"`
	Model        string      `json:"model"`
	Position     string      `json:"position"`
	LabelKeyFile string      `json:"label_key_file"`
	LabelKeyID   string      `json:"label_key_id"`
	PublicKey    string      `json:"public_key"`
	SealSeconds  float64     `json:"seal_every_seconds"`
	MaxMemory    int64       `json:"max_memory_bytes"`
	MinBatch     int         `json:"min_batch"`
	Dirs         []string    `json:"folders"`
	Streams      []string    `json:"streams"`
	KeepShards   bool        `json:"keep_shards"`
	KeepSeconds  float64     `json:"keep_for_seconds,omitempty"`
	Relay        string      `json:"relay,omitempty"`
	Ended        string      `json:"ended,omitempty"` // the record that End left beside the config
}

func loadConfig(path string) (config.Config, error) {
	cfg, err := config.Load(path)
	if err == nil && cfg.Tor.Mode != config.Study {
		err = fmt.Errorf("%s is not a study's config: its tor.mode is %q; make one with `cellshift study new`", path, cfg.Tor.Mode)
	}
	return cfg, err
}

// ReadSheet describes the study that a config and a torrc set up. It refuses a
// pair that disagrees or that tor would refuse, since the sheet would be untrue.
func ReadSheet(configPath, torrcPath string) (*Sheet, error) {
	cfg, err := loadConfig(configPath)
	if err != nil {
		return nil, err
	}
	tor := torrc{}
	if err := tor.read(torrcPath); err != nil {
		return nil, option.Errorf("%w; name the relay's torrc with {torrc}", err)
	}
	ours := cfg.Study
	s := &Sheet{
		Review: ours.Review, Start: ours.Start, Model: cfg.Shift.Model, Position: cfg.Shift.Position.String(),
		LabelKeyFile: tor["celltracestudykeyfile"], LabelKeyID: ours.LabelKeyID, PublicKey: ours.PublicKey,
		SealSeconds: time.Duration(ours.SealEvery).Seconds(), MaxMemory: int64(ours.MaxMemory), MinBatch: config.StudyMinBatch,
		Dirs: []string{cfg.Shards.ExitDir, cfg.Shards.EntryDir}, Streams: cfg.NATS.Streams(), KeepShards: cfg.NATS.KeepShards,
		KeepSeconds: time.Duration(cfg.NATS.KeepFor).Seconds(), Relay: cfg.Relay.Name, Ended: lastRecord(configPath, ours),
	}
	if err := s.take(tor, ours.End); err != nil {
		return nil, fmt.Errorf("%s: %w", torrcPath, err)
	}
	return s, nil
}

// take fills in what tor's options decide.
func (s *Sheet) take(tor torrc, latest config.Date) error {
	// A value that is no number gives 0, which is refused below.
	s.Percent, _ = strconv.ParseFloat(cmp.Or(tor["celltracestudypercent"], strconv.Itoa(DefaultPercent)), 64)
	s.MaxCells, _ = strconv.Atoi(cmp.Or(tor["celltracemaxcells"], strconv.Itoa(config.StudyMaxCells)))
	badEnd := s.End.UnmarshalText([]byte(tor["celltracestudyend"]))
	s.Days = int(s.End.Time().Sub(s.Start.Time()).Hours() / 24)
	switch {
	case !strings.EqualFold(tor["celltracemode"], config.Study):
		return fmt.Errorf("CellTraceMode is %.20q, not study", cmp.Or(tor["celltracemode"], "off"))
	case !isShare(s.Percent):
		return fmt.Errorf("CellTraceStudyPercent must be above 0 and at most %d", MaxPercent)
	case s.MaxCells < 1 || s.MaxCells > config.StudyMaxCells:
		return fmt.Errorf("CellTraceMaxCells must be from 1 to %d in a study", config.StudyMaxCells)
	case badEnd != nil || s.End <= s.Start || s.End > latest:
		return fmt.Errorf("CellTraceStudyEnd must be a date after study.start (%s), and no later than study.end (%s)", s.Start, latest)
	case s.LabelKeyFile == "" || cmp.Or(tor["safelogging"], "1") != "1":
		return fmt.Errorf("CellTraceMode %s needs a CellTraceStudyKeyFile, and SafeLogging 1", config.Study)
	}
	return nil
}

// sheetText has ${Name} for a value, and "?Name " before a line that depends on a condition.
// text/template would stop the linker from dropping unused methods, which adds megabytes to cellshift-relay.
//
//go:embed sheet.txt
var sheetText string

// WriteText writes the sheet for people to read.
func (s *Sheet) WriteText(w io.Writer) error {
	interval := time.Duration(s.SealSeconds * float64(time.Second))
	values := map[string]any{
		"Review": s.Review, "Start": s.Start, "End": s.End, "Days": s.Days, "Ended": s.Ended, "Percent": s.Percent, "MaxCells": s.MaxCells,
		"Relay": s.Relay, "Position": s.Position, "Model": s.Model, "LabelKeyFile": s.LabelKeyFile, "LabelKeyID": s.LabelKeyID,
		"Minutes": interval.Round(600 * time.Millisecond).Minutes(), "MiB": float64(s.MaxMemory*10>>20) / 10, "MinBatch": s.MinBatch,
		"PublicKey": s.PublicKey, "Destinations": strings.Join(slices.Concat(s.Dirs, s.Streams), "\n  "),
		"KeepDays": fmt.Sprintf("%.5g", s.KeepSeconds/(24*60*60)),
	}
	conditions := map[string]bool{
		"?Ended": s.Ended != "", "?Relay": s.Relay != "", "?LabelKeyID": s.LabelKeyID != "", "?Streams": len(s.Streams) > 0,
		"?TestOnly": interval < config.StudyMinInterval, "?KeepFor": s.KeepSeconds != 0,
		"?KeepShards": s.KeepSeconds == 0 && s.KeepShards, "?DeleteAtOnce": s.KeepSeconds == 0 && !s.KeepShards,
	}
	var page strings.Builder
	for line := range strings.Lines(sheetText) {
		if name, rest, _ := strings.Cut(line, " "); strings.HasPrefix(name, "?") {
			if !conditions[name] {
				continue
			}
			line = rest
		}
		page.WriteString(os.Expand(line, func(name string) string { return fmt.Sprint(values[name]) }))
	}
	_, err := io.WriteString(w, page.String())
	return err
}
