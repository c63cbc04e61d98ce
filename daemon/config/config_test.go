package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/BurntSushi/toml"
	"golang.org/x/text/encoding/unicode"

	"github.com/cellshift/cellshift/sink/stream"
	"github.com/cellshift/cellshift/trace"
)

func load(t *testing.T, dir, text string) (Config, error) {
	t.Helper()
	path := filepath.Join(dir, "cellshift.toml")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return loadWithoutPath(path)
}

func loadWithoutPath(path string) (Config, error) {
	cfg, err := Load(path)
	cfg.Path = ""
	return cfg, err
}

func TestTheSampleAndTheManualGiveEveryKeyAndItsDefault(t *testing.T) {
	if got, err := loadWithoutPath("../../etc/cellshift.toml"); err != nil || got != Default() {
		t.Errorf("the sample gives %+v, %v", got, err)
	}
	sample, err := os.ReadFile("../../etc/cellshift.toml")
	must(t, err)
	manual, err := os.ReadFile("../../docs/configuration.md")
	must(t, err)
	studies, err := os.ReadFile("../../docs/study.md")
	must(t, err)
	for _, key := range knownKeys() {
		switch {
		case len(key) != 2:
		case key[0] == "study": // `study new` writes these, so the sample has none
			if !strings.Contains(string(studies), "`"+key[1]+"`") {
				t.Errorf("%s is missing from the page on studies", key)
			}
		case !strings.Contains(string(sample), key[1]+" = ") || !strings.Contains(string(manual), "`"+key.String()+"`"):
			t.Errorf("%s is missing from the sample or the manual", key)
		}
	}
}

func TestLoadConfigAsPeopleSaveIt(t *testing.T) {
	const text = `[tor]
control = "run/control"
mode = "TestNet"
password_file = "pässword"
[shift]
position = "ISP"
[shards]
exit_dir = "../out put"
rotate_size = "1.5 mb"
rotate_age = "1h 30M"
[collector]
max_memory = 2_097_152
`
	dir, expected := t.TempDir(), Default()
	expected.Tor.Control, expected.Tor.Mode, expected.Tor.PasswordFile = "unix:"+dir+"/run/control", Testnet, dir+"/pässword"
	expected.Shift.Position, expected.Collector.MaxMemory = trace.ISP, 2<<20
	expected.Shards.ExitDir = filepath.Dir(dir) + "/out put"
	expected.Shards.RotateSize, expected.Shards.RotateAge = 1_500_000, Duration(90*time.Minute)
	windows := strings.ReplaceAll(text, "\n", "\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	must(t, err)
	for name, saved := range map[string]string{
		"plain": text, "CRLF and BOM": "\ufeff" + windows, "UTF-16": wide, "capitals": strings.ReplaceAll(text, "[tor]", "[Tor]"),
	} {
		if got, err := load(t, dir, saved); err != nil || got != expected {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestLoadConfigNamesTheFault(t *testing.T) {
	for text, expected := range map[string][]string{
		"[tor]\ncontorl = 1":                               {"unknown key tor.contorl", "control, "},
		"[shard]\nx = 1":                                   {"unknown key shard", "[shards]"},
		"rotate_age = '1h'":                                {"belongs under [shards]"},
		"[tor]\nmode = 'consent'\nMode = 'testnet'":        {"tor.mode is given twice"},
		"[tor]\nmode = 'all'":                              {"tor.mode", "consent, testnet or study"},
		"[tor]\nmode = consent":                            {"line 2", "tor.mode"},
		"[tor]\ncontrol = 9051":                            {"line 2", "tor.control"},
		"[tor]\ncontrol = '192.0.2.1:9051'":                {"tor.control", "loopback"},
		"[tor]\ntimeout = 60":                              {"tor.timeout", `"90s"`},
		"[tor]\npassword = 'hunter'":                       {"tor.password_file"},
		"[tor]\npassword = hunter":                         {"tor.password_file"},
		"tor.password_file = 'a'\ntor.cookie_file = 'b'":   {"keep one"},
		"shift.model = 'best'":                             {"shift.model", "paper"},
		"shift.position = 'exit'":                          {"shift.position", "middle"},
		"shift.position = 'guard'":                         {"shift.position", "entry"},
		"shift.position = 3":                               {"shift.position"},
		"shards.exit_dir = ''":                             {"shards.exit_dir"},
		"shards.exit_dir = '~/exit'":                       {"shards.exit_dir", "whole path"},
		"shards.exit_dir = 'a'\nshards.entry_dir = './a/'": {"shards.entry_dir", "same directory"},
		"shards.exit_dir = 'a'\nshards.entry_dir = 'a/b'":  {"shards.entry_dir", "inside it"},
		"shards.exit_dir = 'a/b'\nshards.entry_dir = 'a'":  {"shards.entry_dir", "above it"},
		"shards.exit_dir = '$HOME/exit'":                   {"shards.exit_dir", "only a shell"},
		"shards.entry_dir = '/srv/${USER}/entry'":          {"shards.entry_dir", "only a shell"},
		"nats.token_file = '$HOME/hunter'":                 {"nats", "only a shell"},
		"tor.control = '$XDG_RUNTIME_DIR/control'":         {"tor.control"},
		"shards.rotate_size = 64":                          {"shards.rotate_size", "unit"},
		"shards.rotate_size = '1,5GB'":                     {"shards.rotate_size", "not a size"},
		"shards.rotate_age = '-1h'":                        {"shards.rotate_age"},
		"collector.max_memory = '99999GiB'":                {"collector.max_memory", "limit"},
		strings.Repeat("# long\n", 10_000):                 {"limit of 64 KiB"},
	} {
		_, err := load(t, t.TempDir(), text)
		if err == nil || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%.50q: got %v", text, err)
			continue
		}
		for _, part := range append(expected, "cellshift.toml") {
			if !strings.Contains(err.Error(), part) {
				t.Errorf("%q is missing from: %v", part, err)
			}
		}
	}
}

func TestAConfigSurvivesBeingWrittenOut(t *testing.T) {
	text, err := toml.Marshal(Default())
	must(t, err)
	if got, err := load(t, t.TempDir(), string(text)); err != nil || got != Default() {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestNATSConfig(t *testing.T) {
	for text, expected := range map[string]string{
		"url = 'nats://u:hunter@h'": "token_file",
		"url = 'h:4222'":            "nats://",
		"url = 'nats://h/S'":        "exit_stream",
		"token = 'hunter'":          "nats.token_file",
		"token = hunter":            "nats.token_file",
		"exit_stream = 'a.>'":       "letters",
		"exit_stream = 'ENTRY'":     "must differ",
		"body = 'xml'":              "record or json",
		"replicas = 0":              "1 to 5",
		"keep_shards = false":       "nats.url",
		"url = 'nats://h'\nkeep_shards = false\nentry_stream = ''": "both streams",
		"user = 'u'":                         "password file",
		"token_file = 'a'\ncreds_file = 'b'": "only one",
		"[shards]\nmax_disk = '100MiB'":      "four times",
	} {
		_, err := load(t, t.TempDir(), "[nats]\n"+text)
		if err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%s: got %v", text, err)
		}
	}
	t.Setenv("CREDENTIALS_DIRECTORY", "/run/credentials/unit")
	cfg, err := load(t, t.TempDir(), "[nats]\nbody = 'JSON'\ntoken_file = 'credentials/token'")
	if err != nil || cfg.NATS.TokenFile != "/run/credentials/unit/credentials_token" || cfg.NATS.Body != stream.JSON {
		t.Errorf("got %+v, %v", cfg.NATS, err)
	}
}

func TestDiskSettings(t *testing.T) {
	cfg, err := load(t, t.TempDir(), "shards.reserve = '5 GiB'\nnats.url = 'nats://127.0.0.1'\nnats.keep_for = '30D'")
	if err != nil || cfg.Shards.Reserve != 5<<30 || cfg.NATS.KeepFor != Retention(720*time.Hour) {
		t.Errorf("got %+v, %v", cfg, err)
	}
	for text, expected := range map[string]string{
		"shards.reserve = -1":    "not a size",
		"shards.reserve = '10%'": "not a size",
		"nats.keep_for = '30d'":  "needs a nats.url",
		"nats.keep_for = '1.5d'": "not a duration",
		"[nats]\nurl = 'nats://127.0.0.1'\nkeep_for = '1h'\nkeep_shards = false": "keep one",
	} {
		if _, err := load(t, t.TempDir(), text); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestSecretsComeFromSystemdWhenItHandsThemOver(t *testing.T) {
	dir := t.TempDir()
	for _, c := range []struct{ copies, written, expected string }{
		{"", "credentials/password", filepath.Join(dir, "credentials/password")},
		{"/run/copies", "credentials/password", "/run/copies/credentials_password"},
		{"/run/copies", filepath.Join(dir, "credentials/password"), "/run/copies/credentials_password"},
		{"/run/copies", "password", filepath.Join(dir, "password")},
	} {
		t.Setenv("CREDENTIALS_DIRECTORY", c.copies)
		if cfg, err := load(t, dir, fmt.Sprintf("[tor]\npassword_file = %q", c.written)); err != nil || cfg.Tor.PasswordFile != c.expected {
			t.Errorf("%+v gave %q, %v", c, cfg.Tor.PasswordFile, err)
		}
	}
}

func TestARelaysNameIsPlainAndIsNoAddress(t *testing.T) {
	for _, name := range []string{
		"192.0.2.1", "exit-192-0-2-1", "2001:db8::1", "$9695DFC35FFEB861329B9F1AB04C46397020CE31", "9695dfc35ffeb861",
		"a b", "a\r\nNats-Msg-Id: x", "-a", "é", strings.Repeat("x", 33),
	} {
		_, err := load(t, t.TempDir(), fmt.Sprintf("relay.name = %q", name))
		if err == nil || !strings.Contains(err.Error(), "relay.name") || strings.Contains(err.Error(), `"`+name) {
			t.Errorf("%q gave %v", name, err)
		}
	}
}

func TestOneConfigHasOneDigestWhereverItIsRead(t *testing.T) {
	dir := t.TempDir()
	const text = "[tor]\ncontrol = 'run/control'\npassword_file = 'credentials/password'\n[shards]\nexit_dir = 'exit'"
	t.Setenv("CREDENTIALS_DIRECTORY", "/run/credentials/unit")
	cfg, err := load(t, dir, text)
	must(t, err)
	service := cfg.DigestValues()

	t.Setenv("CREDENTIALS_DIRECTORY", "")
	t.Chdir(dir)
	cfg, err = load(t, ".", "# a comment\n"+text)
	must(t, err)
	if got := cfg.DigestValues(); fmt.Sprint(got) != fmt.Sprint(service) || got["tor.password_file"] == "" {
		t.Errorf("got %v, and the service %v", got, service)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestMetricsAreServedOnLoopbackOnly(t *testing.T) {
	for _, address := range []string{":9743", "0.0.0.0:9743", "[::]:9743", "192.0.2.1:9743", "example.org:9743", "9743", "127.0.0.1"} {
		_, err := load(t, t.TempDir(), fmt.Sprintf("[monitor]\nlisten = %q", address))
		if err == nil || !strings.Contains(err.Error(), "monitor.listen") {
			t.Errorf("%s gave %v", address, err)
		}
	}
}

func TestALinkCannotNestTheDirectories(t *testing.T) {
	dir := t.TempDir()
	must(t, errors.Join(os.Mkdir(dir+"/exit", 0o700), os.Symlink("exit", dir+"/link")))
	if _, err := load(t, dir, "[shards]\nexit_dir = 'exit'\nentry_dir = 'link/entry'"); err == nil {
		t.Error("entry_dir is inside exit_dir, and was accepted")
	}
	_, err := load(t, dir, "[shards]\nexit_dir = 'exit'\nentry_dir = 'exit-shifted'")
	must(t, err)
}

func TestNATSKeysForOtherPeoplesServers(t *testing.T) {
	dir := t.TempDir()
	cfg, err := load(t, dir, "[nats]\nurl = 'tls://nats.example:443'\ndomain = 'hub'\n"+
		"tls_first = true\nnkey_file = 'seed'\ninbox_prefix = '_INBOX_a'")
	must(t, err)
	to, _ := cfg.NATS.GetAddress("EXIT")
	expected := stream.Auth{Domain: "hub", TLSFirst: true, NKeyFile: dir + "/seed", InboxPrefix: "_INBOX_a"}
	if to.Auth != expected {
		t.Errorf("got %+v", to)
	}
	for _, url := range []string{"ws://127.0.0.1:8080", "wss://nats.example"} {
		if cfg, err := load(t, dir, fmt.Sprintf("nats.url = %q", url)); err != nil || cfg.NATS.Streams()[0] != url+"/EXIT" {
			t.Errorf("%s: got %v, %v", url, cfg.NATS, err)
		}
	}
}
