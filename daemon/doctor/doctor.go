// Package doctor checks everything that a daemon depends on, and gives the fix for each failure.
package doctor

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/cellshift/cellshift/daemon/config"
)

const (
	// requestTimeout is how long a person at a terminal waits for one answer.
	requestTimeout = 5 * time.Second
	// lowFreeBytes is the free space under which a disk gets a warning.
	lowFreeBytes = 1 << 30
)

// DefaultWait is how long a tor or a daemon that has just started may take.
const DefaultWait = 15 * time.Second

// Options says how to check a daemon's set-up.
type Options struct {
	Wait             time.Duration // for tor to answer, and then for the daemon to attach
	Acknowledge      bool          // clear the losses that are reported
	LossesAsWarnings bool          // only warn of them, for a caller who asks whether recording works now
}

// A doctor examines the set-up of one config.
type doctor struct {
	Diagnosis
	Options
	cfg  config.Config
	dir  string // the config's directory
	unit *unit  // nil unless systemd has a unit for the config

	// What the checks so far have found.
	studyOver, running bool
	shardBytes         int64
}

// Diagnose checks everything that a daemon with the config at path depends on.
// It writes nothing, takes no lock and asks tor for no event, so a daemon that
// is running is not disturbed.
func (o Options) Diagnose(ctx context.Context, path string) *Diagnosis {
	service, err := findUnit(ctx, path).seenBy(os.Geteuid())
	d := &doctor{Options: o, unit: service}
	if err != nil {
		d.fail("config", err.Error(), "run doctor with sudo")
		return &d.Diagnosis
	}
	if d.unit != nil {
		path = filepath.Join(config.PackagedDir, filepath.Base(path)) // as the unit spells it
	}
	d.dir = filepath.Dir(path)
	if d.cfg, err = config.Load(path); err != nil {
		d.fail("config", err.Error(), "correct the file; docs/configuration.md lists every key")
		return &d.Diagnosis
	}
	d.checkConfig(path)
	d.checkTor(ctx)
	for _, dir := range d.cfg.Dirs() {
		d.checkDir(dir)
		d.checkShards(ctx, dir)
	}
	d.checkDisks()
	d.checkStreams(ctx)
	d.checkService(ctx)
	d.checkRebuild()
	d.checkDaemon(ctx)
	d.checkMonitor(ctx)
	return &d.Diagnosis
}

func (d *doctor) checkConfig(path string) {
	if !d.unit.mayRead(path) {
		d.fail("config", "the service cannot read "+path, "chmod 644 it; it holds no secret")
	} else {
		d.pass("config", "%s is valid; %s", path, d.unit.identity())
	}
	nats := &d.cfg.NATS
	for _, file := range []struct {
		key, path string
		secret    bool
	}{
		{"tor.password_file", d.cfg.Tor.PasswordFile, true}, {"nats.password_file", nats.PasswordFile, true},
		{"nats.nkey_file", nats.NKeyFile, true},
		{"nats.creds_file", nats.CredsFile, true}, {"nats.token_file", nats.TokenFile, true}, {"nats.key_file", nats.KeyFile, true},
		{"nats.cert_file", nats.CertFile, false}, {"nats.ca_file", nats.CAFile, false},
	} {
		// A missing file is left to the check that needs it. The path is never
		// shown: it may be the secret, put there by mistake.
		stat, err := os.Stat(file.path)
		if err != nil || d.unit != nil && filepath.Dir(file.path) == filepath.Join(d.dir, config.CredentialsDir) {
			continue
		}
		fix := "chmod 600 it"
		if d.unit != nil {
			fix = fmt.Sprintf(`move it to %s, and set %s = "credentials/NAME"`, filepath.Join(d.dir, config.CredentialsDir), file.key)
		}
		if !d.unit.mayRead(file.path) {
			d.fail("secrets", "the service cannot read the file named by "+file.key, fix)
		} else if file.secret && stat.Mode()&0o004 != 0 {
			d.warn("secrets", "every user may read the file named by "+file.key, fix)
		}
	}
}
