package relaysetup

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/cellshift/cellshift/internal/setup"
)

const (
	stateDir  = "/var/lib/cellshift-tor"
	statePath = stateDir + "/state.json"
	// lockPath is where only root can open it, so that no user can block a relay's start.
	lockPath = "/run/cellshift-tor.lock"
)

// A target is what a patched tor is built from.
type target struct {
	Tor    string `json:"tor"`   // the version of the tor package
	Recipe string `json:"patch"` // empty for a build made by hand
}

// state is what cannot be read from the system. It holds no secret, and the daemon reads it.
type state struct {
	Managed bool   `json:"kept"`          // /usr/bin/tor is diverted for this package
	Sum     string `json:"sum,omitempty"` // of /usr/bin/tor if it is patched, and otherwise empty

	Building target `json:"building,omitzero"` // requested of the rebuild unit
	Staged   target `json:"staged,omitzero"`   // at stagedPath, until that version of the package is installed
	Built    target `json:"built,omitzero"`    // at /usr/bin/tor
	Rejected target `json:"rejected,omitzero"` // failed in a way that a retry would repeat
	Failure  string `json:"failure,omitempty"` // of the last build

	Refusals map[Instance]string      `json:"refusals,omitempty"` // why tor refused the recording options
	Crashes  map[Instance][]time.Time `json:"crashes,omitempty"`  // recent automatic restarts on the patched tor

	// What an undo removes.
	Files    map[string]string `json:"files,omitempty"` // by path, the checksum, or "" for a token
	Packages []string          `json:"packages,omitempty"`
}

// loadState treats a damaged file as empty, since selectTorBinary recovers all that a relay needs.
func (h *Host) loadState() *state {
	s := &state{Refusals: map[Instance]string{}, Crashes: map[Instance][]time.Time{}, Files: map[string]string{}}
	text, err := os.ReadFile(h.Path(statePath))
	if err == nil && json.Unmarshal(text, s) != nil {
		s.Managed = true
	}
	return s
}

// updateState runs change, which must not wait for a unit, under the lock. It saves the state even if change fails.
func (h *Host) updateState(change func(*state) error) error {
	lock, err := os.OpenFile(h.Path(lockPath), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w", lock.Name(), err)
	}

	s := h.loadState()
	before, _ := json.MarshalIndent(s, "", "  ") // every field can be marshalled
	err = change(s)
	after, _ := json.MarshalIndent(s, "", "  ")
	if bytes.Equal(before, after) {
		return err
	}
	return errors.Join(err, h.WriteFile(statePath, string(after)+"\n", 0o644))
}

func computeChecksum(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

const retryHint = "see `journalctl -u cellshift-tor`, fix the cause or upgrade cellshift, and run `cellshift-relay setup`"

// ErrRebuilding is the pause in recording that ends by itself.
var ErrRebuilding = setup.New("recording is off until the patched tor is rebuilt and restarted",
	"wait a few minutes and follow `journalctl -fu cellshift-tor`, or run `cellshift-relay setup`")

// CheckPause returns why this package has turned an instance's recording off, or nil. It needs no root.
func (h *Host) CheckPause(i Instance) error {
	switch s := h.loadState(); {
	case !s.Managed:
		return nil
	case s.Sum == "" && s.Failure != "":
		return setup.New("recording is off, and the relay runs the stock tor, because the rebuild failed: "+s.Failure, retryHint)
	case s.Sum != "" && s.Refusals[i] != "":
		return setup.New("recording is off, because tor refused the options in "+i.optionsPath()+": "+s.Refusals[i],
			"fix them, and run `systemctl restart "+i.torUnit()+"`")
	case s.Sum == "" || h.Exists(i.optionsPath()) && !h.Exists(i.envPath()):
		return ErrRebuilding
	}
	return nil
}

// CheckSetup returns a problem of the set-up that has not stopped the recording, or nil. It needs no root.
func (h *Host) CheckSetup(i Instance) error {
	switch s := h.loadState(); {
	case s.Managed && s.Sum != "" && s.Failure != "":
		return setup.New("tor runs an earlier build of the patch, because the rebuild failed: "+s.Failure, retryHint)
	case h.Exists(i.envPath()) && !h.Exists(i.optionsPath()):
		return setup.New(i.optionsPath()+" is missing, so recording stops at tor's next restart",
			"restore it, or run `cellshift-relay setup`")
	}
	return nil
}
