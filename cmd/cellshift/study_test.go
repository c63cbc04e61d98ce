package main

import (
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"filippo.io/age"
	"github.com/rogpeppe/go-internal/testscript"
)

// inDays is the script command `indays NAME N`, which sets $NAME to a date.
func inDays(ts *testscript.TestScript, _ bool, args []string) {
	days, err := strconv.Atoi(args[1])
	ts.Check(err)
	ts.Setenv(args[0], time.Now().UTC().AddDate(0, 0, days).Format(time.DateOnly))
}

// seal is the script command `seal IN OUT SECRET`, which encrypts as age would.
func seal(ts *testscript.TestScript, _ bool, args []string) {
	keys, err := age.ParseIdentities(strings.NewReader(ts.ReadFile(args[2])))
	ts.Check(err)
	sealed, err := age.EncryptReader(strings.NewReader(ts.ReadFile(args[0])), keys[0].(*age.X25519Identity).Recipient())
	ts.Check(err)
	data, err := io.ReadAll(sealed)
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), data, 0o600))
}
