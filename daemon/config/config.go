// Package config reads and checks the daemon's settings, which docs/configuration.md describes.
package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/BurntSushi/toml"

	"github.com/cellshift/cellshift/internal/text"
	"github.com/cellshift/cellshift/shift"
	"github.com/cellshift/cellshift/sink"
	"github.com/cellshift/cellshift/sink/stream"
	"github.com/cellshift/cellshift/torctl"
	"github.com/cellshift/cellshift/trace"
)

// The modes of tor that a daemon can be set up for.
const (
	Consent = "consent"
	Testnet = "testnet"
	Study   = "study"
)

// Config is the daemon's settings. Start from Default or Load.
type Config struct {
	Path string `toml:"-"` // of the file that it was loaded from, absolute

	Relay     RelayConfig     `toml:"relay"`
	Tor       TorConfig       `toml:"tor"`
	Shift     ShiftConfig     `toml:"shift"`
	Shards    ShardsConfig    `toml:"shards"`
	Collector CollectorConfig `toml:"collector"`
	NATS      NATSConfig      `toml:"nats"`
	Study     StudyConfig     `toml:"study"`
	Monitor   MonitorConfig   `toml:"monitor"`
}

// TorConfig says which tor to attach to.
type TorConfig struct {
	Control      string   `toml:"control"`
	CookieFile   string   `toml:"cookie_file"`
	PasswordFile string   `toml:"password_file"`
	Mode         string   `toml:"mode"` // the CellTraceMode that tor must be in
	Timeout      Duration `toml:"timeout"`
}

// ShiftConfig says how exit traces become entry traces.
type ShiftConfig struct {
	Model    string         `toml:"model"`
	Position trace.Position `toml:"position"`
}

// ShardsConfig says where traces are stored.
type ShardsConfig struct {
	ExitDir    string   `toml:"exit_dir"`
	EntryDir   string   `toml:"entry_dir"`
	RotateSize Size     `toml:"rotate_size"`
	RotateAge  Duration `toml:"rotate_age"`
	MaxDisk    Size     `toml:"max_disk"` // of both directories together; 0 for no cap
	Reserve    Reserve  `toml:"reserve"`  // left free on their disks
}

// CollectorConfig bounds what open circuits may take.
type CollectorConfig struct {
	MaxMemory Size `toml:"max_memory"`
}

// Default returns the settings for Debian's default tor in consent mode.
func Default() Config {
	plain := getDefaultPaths(StateDir, Consent)
	return Config{
		Tor:   TorConfig{Control: "/run/tor/control", Mode: Consent, Timeout: Duration(time.Minute)},
		Shift: ShiftConfig{Model: shift.Paper, Position: trace.Entry},
		Shards: ShardsConfig{
			ExitDir: plain.exitDir, EntryDir: plain.entryDir,
			RotateSize: 64 << 20, RotateAge: Duration(time.Hour), Reserve: AutoReserve,
		},
		Collector: CollectorConfig{MaxMemory: 256 << 20},
		NATS:      defaultNATS(plain),
		Monitor:   MonitorConfig{LossAlert: Duration(time.Hour)},
		Study:     StudyConfig{SealEvery: Duration(time.Hour), MaxMemory: 64 << 20},
	}
}

// Load reads a TOML file over the defaults. Relative paths in it start at
// the file's own directory. An unknown key or a bad value is an error that names it.
func Load(path string) (Config, error) {
	content, err := text.ReadFile(path, text.SmallFile)
	if err != nil {
		return Config{}, err
	}
	cfg := Default()
	given, err := cfg.decode(content)
	if err == nil {
		cfg.Path, _ = filepath.Abs(path) // it fails only without a working directory
		cfg.resolve(filepath.Dir(path))
		cfg.applyStudyDefaults(given, StateDir)
		err = cfg.Check()
	}
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	return cfg, nil
}

var errPasswordKey = errors.New("a password or token does not belong in this file; " +
	"put it in a file of its own, and name that as tor.password_file, nats.password_file or nats.token_file")

// decode returns the keys that content gives.
func (c *Config) decode(content string) ([]toml.Key, error) {
	meta, err := toml.Decode(text.WithLineFeeds(content), c)
	if syntax, ok := errors.AsType[toml.ParseError](err); ok && isPasswordKey(syntax.LastKey) {
		return nil, errPasswordKey // the parser's message would quote the value
	}
	if err != nil {
		return nil, errors.New(strings.TrimPrefix(err.Error(), "toml: "))
	}
	if unknown := meta.Undecoded(); len(unknown) > 0 {
		return nil, unknownKey(unknown[0])
	}
	// The decoder ignores case, and would let either spelling win at random.
	seen := map[string]bool{}
	for _, key := range meta.Keys() {
		name := foldKey(key)
		if seen[name] {
			return nil, fmt.Errorf("%s is given twice", name)
		}
		seen[name] = true
	}
	return meta.Keys(), nil
}

func foldKey(key toml.Key) string { return strings.ToLower(key.String()) }

func isPasswordKey(key string) bool {
	key = strings.ToLower(key)
	return strings.HasSuffix(key, "password") || strings.HasSuffix(key, "token")
}

// knownKeys lists the sections and keys, by writing out the defaults.
func knownKeys() []toml.Key {
	text, _ := toml.Marshal(Default())
	meta, _ := toml.Decode(string(text), new(Config))
	return meta.Keys()
}

// unknownKey lists the keys that could have been meant.
func unknownKey(key toml.Key) error {
	if isPasswordKey(key.String()) {
		return fmt.Errorf("%s: %w", key, errPasswordKey)
	}
	var sections, siblings []string
	for _, known := range knownKeys() {
		switch {
		case len(known) == 1:
			sections = append(sections, "["+known[0]+"]")
		case strings.EqualFold(known[1], key[len(key)-1]):
			return fmt.Errorf("unknown key %s; %s belongs under [%s]", key, known[1], known[0])
		case strings.EqualFold(known[0], key[0]):
			siblings = append(siblings, known[1])
		}
	}
	if len(siblings) > 0 {
		return fmt.Errorf("unknown key %s; the keys of [%s] are %s", key, key[0], strings.Join(siblings, ", "))
	}
	return fmt.Errorf("unknown key %s; the sections are %s", key, strings.Join(sections, ", "))
}

func (c *Config) listPaths() []*string {
	return append(c.NATS.files(), &c.Tor.CookieFile, &c.Tor.PasswordFile, &c.Shards.ExitDir, &c.Shards.EntryDir)
}

// resolve makes relative paths start at dir, and folds the case of names.
func (c *Config) resolve(dir string) {
	network, path, err := torctl.SplitAddress(c.Tor.Control)
	if err == nil && network == "unix" && !filepath.IsAbs(path) && !needsShell(path) {
		c.Tor.Control = "unix:" + filepath.Join(dir, path)
	}
	for _, path := range c.listPaths() {
		if *path != "" && !filepath.IsAbs(*path) && !needsShell(*path) {
			*path = filepath.Join(dir, *path)
		}
		*path = credential(dir, *path)
	}
	c.NATS.Body = stream.Body(strings.ToLower(string(c.NATS.Body)))
	c.Tor.Mode, c.Shift.Model = strings.ToLower(c.Tor.Mode), strings.ToLower(c.Shift.Model)
}

// Check reports the first bad value, by its key. It opens no file.
func (c *Config) Check() error {
	_, _, badAddress := torctl.SplitAddress(c.Tor.Control)
	for _, rule := range append([]rule{
		{"relay.name", c.Relay.check()},
		{"tor.control", badAddress},
		{"tor.control", checkPath(c.Tor.Control)},
		{"tor.cookie_file", checkPath(c.Tor.CookieFile)},
		{"tor.password_file", checkPath(c.Tor.PasswordFile)},
		{"tor.password_file", unless(c.Tor.PasswordFile == "" || c.Tor.CookieFile == "", "tor.cookie_file is set too; keep one of them")},
		{"tor.mode", unless(c.Tor.Mode == Consent || c.Tor.Mode == Testnet || c.Tor.Mode == Study,
			"unknown mode %q; use consent, testnet or study", c.Tor.Mode)},
		{"study", c.Study.check(c.Tor.Mode)},
		{"tor.timeout", unless(c.Tor.Timeout >= Duration(time.Second), "must be at least 1s")},
		{"monitor.listen", c.Monitor.check()},
		{"monitor.loss_alert", unless(c.Monitor.LossAlert >= 0, "must not be negative")},
		{"shift.model", shift.CheckModel(c.Shift.Model)},
		{"shift.position", shift.CheckTarget(c.Shift.Position)},
		{"shards.exit_dir", unless(c.Shards.ExitDir != "", "must name a directory")},
		{"shards.exit_dir", checkPath(c.Shards.ExitDir)},
		{"shards.entry_dir", unless(c.Shards.EntryDir != "", "must name a directory")},
		{"shards.entry_dir", checkPath(c.Shards.EntryDir)},
		{"shards.entry_dir", unless(!IsWithin(c.Shards.EntryDir, c.Shards.ExitDir) && !IsWithin(c.Shards.ExitDir, c.Shards.EntryDir),
			"must not be the same directory as shards.exit_dir, inside it or above it, since a reader would get both kinds of trace")},
		{"shards.rotate_size", unless(c.Shards.RotateSize >= 1<<10, `must be at least "1KiB"; a number without a unit is bytes`)},
		{"shards.rotate_age", unless(c.Shards.RotateAge >= Duration(time.Second), "must be at least 1s")},
		{"collector.max_memory", unless(c.Collector.MaxMemory >= 1<<20, `must be at least "1MiB"; a number without a unit is bytes`)},
		{"collector.max_memory", unless(c.Collector.MaxMemory <= 1<<40, "is over the limit of 1024 GiB")},
		{"shards.max_disk", unless(c.Shards.MaxDisk == 0 || c.Shards.MaxDisk >= 4*c.Shards.RotateSize,
			"must be 0, or at least four times shards.rotate_size, since only finished shards can make room")},
	}, c.NATS.rules()...) {
		if rule.err != nil {
			return fmt.Errorf("%s: %w", rule.key, rule.err)
		}
	}
	return nil
}

// A rule is the result of checking one key.
type rule struct {
	key string
	err error
}

func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func checkPath(path string) error {
	return unless(!needsShell(path), "%w", errShellSyntax)
}

// errShellSyntax does not quote the path, which may be a secret that was put there by mistake.
var errShellSyntax = errors.New("only a shell expands a ~ or a $VARIABLE, as in $HOME; write the whole path")

var shellSyntax = regexp.MustCompile(`^~|\$[{A-Za-z_]`)

func needsShell(path string) bool { return shellSyntax.MatchString(path) }

// IsWithin reports whether path is dir or is inside it, after resolving symbolic links.
func IsWithin(path, dir string) bool {
	relative, err := filepath.Rel(ResolvePath(dir), ResolvePath(path))
	return err == nil && filepath.IsLocal(relative)
}

// ResolvePath returns the absolute path with no symbolic links, as far as path exists.
func ResolvePath(path string) string {
	path, _ = filepath.Abs(path) // it fails only without a working directory
	existing := sink.FindExisting(path)
	if resolved, err := filepath.EvalSymlinks(existing); err == nil {
		return filepath.Join(resolved, strings.TrimPrefix(path, existing))
	}
	return path
}
