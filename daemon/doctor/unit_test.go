package doctor

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cellshift/cellshift/daemon/config"
)

func TestOnlyRootAndTheServicesUserCanCheckItsConfig(t *testing.T) {
	service := &unit{name: "cellshift", uid: 997}
	for uid, expected := range map[int]*unit{0: service, 997: nil, 1000: nil} {
		if got, err := service.seenBy(uid); got != expected || (err != nil) != (uid == 1000) {
			t.Errorf("the user %d checks as %v: %v", uid, got, err)
		}
	}
	if got, err := (*unit)(nil).seenBy(1000); got != nil || err != nil {
		t.Errorf("a config with no unit is checked as %v: %v", got, err)
	}
}

func TestDoctorTakesOnTheUnitsLimits(t *testing.T) {
	u := parseUnit("cellshift", "LoadState=loaded\nUser=nobody\nStateDirectory=cellshift\nProtectSystem=strict\n"+
		"ReadWritePaths=-/srv/traces\nSupplementaryGroups=no-such-group\n")
	for path, expected := range map[string]bool{
		"/var/lib/cellshift/exit": true, "/srv/traces/exit": true,
		"/var/lib/cellshift2": false, "/srv": false,
	} {
		if u.mayWrite(path) != expected {
			t.Errorf("%s: expected %v", path, expected)
		}
	}
	d := doctor{unit: u}
	d.checkService(t.Context())
	d.fails(t, "service", "tor-instance-create")

	if os.Geteuid() != 0 {
		t.Skip("only root can become another user")
	}
	private := filepath.Join(t.TempDir(), "private")
	must(t, os.WriteFile(private, nil, 0o600))
	d = doctor{unit: u, cfg: config.Config{Tor: config.TorConfig{PasswordFile: private}}}
	d.checkConfig("/etc/passwd")
	d.fails(t, "secrets", `tor.password_file = "credentials/NAME"`)
	must(t, unix.Access(private, unix.R_OK)) // this process is still root
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fails checks that the named check is the only one to fail, with this in its fix.
func (d *Diagnosis) fails(t *testing.T, name, fix string) {
	t.Helper()
	i := slices.IndexFunc(d.Checks, func(c Check) bool { return c.Result == Failed })
	if d.Failures != 1 || d.Checks[i].Name != name || !strings.Contains(d.Checks[i].Fix, fix) {
		t.Errorf("expected only %s to fail, with the fix %q; got %+v", name, fix, d)
	}
}
