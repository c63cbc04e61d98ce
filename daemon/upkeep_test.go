package daemon

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/cellshift/cellshift/internal/torctltest"
)

func TestTheDaemonSitsOutAFailedRebuildAndSaysSo(t *testing.T) {
	root := filepath.Dir(torctltest.SocketPath(t))
	must(t, os.MkdirAll(root+"/run/tor", 0o755))
	must(t, os.MkdirAll(root+"/var/lib/cellshift-tor", 0o755))
	const state = "/var/lib/cellshift-tor/state.json"
	must(t, os.WriteFile(root+state, []byte(`{"kept": true, "failure": "the patch doesn't apply"}`), 0o644))
	stock := torctltest.Start(t, torctltest.Options{
		Address: root + "/run/tor/control",
		Replies: torctltest.Unpatched(),
	})
	cfg := testConfig(t, stock.Address)
	diagnose(t, cfg).fails(t, "patch", "journalctl -u cellshift-tor")

	systemd := listenAsSystemd(t)
	launch(t, cfg)
	systemd.waitForText(t, "READY=1", 1)
	systemd.waitForText(t, "recording is off, and the relay runs the stock tor, because the rebuild failed: the patch doesn't apply", 1)
}
