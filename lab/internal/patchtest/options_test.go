package patchtest

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/cellshift/cellshift/lab/netns"
	"github.com/cellshift/cellshift/lab/torlab"
)

// --verify-config reads the torrc and exits, without opening a socket.
func TestRefusedConfigurations(t *testing.T) {
	t.Parallel()
	const (
		ours       = "0123456789ABCDEF0123456789ABCDEF01234567"
		private    = " a orport=9001 v3ident=" + ours + " 10.0.0.1:9030 " + ours + "\n"
		public     = " b orport=9001 198.51.100.5:9030 " + ours + "\n" // reserved for documentation
		testingNet = "CellTraceMode testnet\nTestingTorNetwork 1\n"
		testnet    = testingNet + "DirAuthority" + private
		consent    = "CellTraceMode consent\nDirAuthority" + private
	)
	goodToken := consent + tokenLine(t, token+"\n", 0o600) + "\n"
	study := "CellTraceMode study\nDirAuthority" + private
	dated, key := study+"CellTraceStudyEnd "+inDays(180)+"\n", keyLine(t, studyKey, 0o400)+"\n"
	const isPublic = "public authority's identity"
	const moriaVoteKey = "f533c81cef0bc0267857c99b2f471adf249fa232"
	const moriaRelayKey = "1A25 C635 8DB9 1342 AA51 720A 5038 B727 4273 2498"
	cases := map[string]struct{ torrc, refusal string }{
		"testnet":              {testnet, ""},
		"private extras":       {testnet + "FallbackDir 192.168.0.1:80 orport=1 id=" + ours + " weight=1.5 ipv6=[fd00::1]:1", ""},
		"private alternates":   {testingNet + "AlternateDirAuthority" + private + "AlternateBridgeAuthority" + private, ""},
		"no testing network":   {"CellTraceMode testnet\nDirAuthority" + private, "needs TestingTorNetwork 1"},
		"built-in authorities": {testingNet, "DirAuthority lines of its own"},
		"one alternate":        {testingNet + "AlternateDirAuthority" + private, "DirAuthority lines of its own"},
		"public authority":     {testnet + "DirAuthority" + public, "not private"},
		"public alternate":     {testingNet + "AlternateDirAuthority" + private + "AlternateBridgeAuthority" + public, "not private"},
		"public fallback":      {testnet + "FallbackDir 198.51.100.5:80 orport=1 id=" + ours, "not private"},
		"public IPv6":          {testingNet + "DirAuthority a ipv6=[2001:db8::1]:1 10.0.0.1:9030 " + ours, "not private"},
		"public download":      {testingNet + "DirAuthority a download=http://198.51.100.5:80/ 10.0.0.1:9030 " + ours, "not private"},
		"moria1's vote key":    {testingNet + "DirAuthority a v3ident=" + moriaVoteKey + " 10.0.0.1:9030 " + ours, isPublic},
		"moria1's relay key":   {testingNet + "DirAuthority a 127.0.0.1:9030 " + moriaRelayKey, isPublic},

		"consent":         {goodToken, ""},
		"unsafe logging":  {goodToken + "SafeLogging 0", "needs SafeLogging 1"},
		"no token":        {consent, "needs a CellTraceTokenFile"},
		"unknown mode":    {testnet + "CellTraceMode all", "must be off, consent"},
		"no cells":        {testnet + "CellTraceMaxCells 0", "CellTraceMaxCells must be"},
		"too many cells":  {testnet + "CellTraceMaxCells 1000001", "CellTraceMaxCells must be"},
		"endless backlog": {testnet + "CellTraceBacklog 1 GB", "CellTraceBacklog must be"},

		"study":           {dated + key + "CellTraceStudyPercent 20", ""},
		"no key":          {dated, "needs a CellTraceStudyKeyFile"},
		"no end":          {study + key, "needs an end date"},
		"far end":         {study + key + "CellTraceStudyEnd " + inDays(182), "at most 180 days"},
		"no such day":     {study + key + "CellTraceStudyEnd 2031-02-30", "must be a date"},
		"over the cap":    {dated + key + "CellTraceStudyPercent 20.01", "at most 20"},
		"no number":       {dated + key + "CellTraceStudyPercent nan", "at most 20"},
		"long traces":     {dated + key + "CellTraceMaxCells 5001", "at most 5000"},
		"study, unsafely": {dated + key + "SafeLogging 0", "needs SafeLogging 1"},
	}
	// What can change with no edit to the torrc must not keep a relay down.
	fromTheFuture := filepath.Join(t.TempDir(), "key")
	check(t, os.WriteFile(fromTheFuture, []byte(studyKey), 0o600))
	check(t, os.Chtimes(fromTheFuture, time.Time{}, time.Now().AddDate(1, 0, 0)))
	futureKey := "CellTraceStudyKeyFile " + torlab.Quote(fromTheFuture) + "\n"
	idle := map[string]struct{ torrc, warning string }{
		"token in torrc":   {consent + "CellTraceTokenFile /" + token, "Can't open CellTraceTokenFile"},
		"token directory":  {consent + "CellTraceTokenFile /", "not a regular file"},
		"group can read":   {consent + tokenLine(t, token, 0o640), "chmod 600"},
		"all can write":    {consent + tokenLine(t, token, 0o602), "chmod 600"},
		"empty token":      {consent + tokenLine(t, "\n", 0o600), "16 to 32"},
		"short token":      {consent + tokenLine(t, token[:15], 0o600), "16 to 32"},
		"long token":       {consent + tokenLine(t, token+"0", 0o600), "16 to 32"},
		"two tokens":       {consent + tokenLine(t, token+"\n"+token, 0o600), "16 to 32"},
		"key in torrc":     {dated + "CellTraceStudyKeyFile /" + studyKey, "its key file is gone"},
		"readable key":     {dated + keyLine(t, studyKey, 0o644), "CellTraceStudyKeyFile is open to other users"},
		"short key":        {dated + keyLine(t, studyKey[2:], 0o600), "64 random hex digits"},
		"key of zeros":     {dated + keyLine(t, strings.Repeat("0", 64), 0o600), "64 random hex digits"},
		"past end":         {study + key + "CellTraceStudyEnd " + inDays(-1), "its end date has come"},
		"ends today":       {study + key + "CellTraceStudyEnd " + inDays(0), "its end date has come"},
		"testnet's token":  {testnet + tokenLine(t, token, 0o644), "chmod 600"},
		"past, and no key": {study + "CellTraceStudyKeyFile /none\nCellTraceStudyEnd " + inDays(-1), "its end date has come"},
		"clock behind":     {study + futureKey + "CellTraceStudyEnd " + inDays(400), "clock is behind"},
	}

	tor := patchedTor(t)
	ns, err := netns.New()
	check(t, err)
	defer ns.Close()
	verify := func(name, lines string) (said string, refused bool) {
		torrc, log := filepath.Join(ns.Dir, "torrc"), filepath.Join(ns.Dir, "log")
		check(t, os.WriteFile(torrc, []byte("DisableNetwork 1\nDataDirectory "+torlab.Quote(ns.Dir)+"\n"+lines+"\n"), 0o600))
		out, err := os.Create(log)
		check(t, err)
		process, err := ns.Start([]string{tor, "--defaults-torrc", os.DevNull, "-f", torrc, "--verify-config"}, nil, out, out, out)
		check(t, err)
		refused = process.Wait() != nil
		check(t, out.Close())
		text, err := os.ReadFile(log)
		check(t, err)
		said = string(text)
		if strings.Contains(said, token[:15]) || strings.Contains(said, studyKey[8:24]) {
			t.Errorf("%s: there is a secret in:\n%s", name, said)
		}
		return said, refused
	}
	recordsNothing := regexp.MustCompile("Nothing (more )?is recorded")
	for name, c := range cases {
		said, refused := verify(name, c.torrc)
		if refused != (c.refusal != "") || !strings.Contains(said, c.refusal) || recordsNothing.MatchString(said) {
			t.Errorf("%s: refused is %v, expected %q in:\n%s", name, refused, c.refusal, said)
		}
	}
	for name, c := range idle {
		said, refused := verify(name, c.torrc)
		if refused || !strings.Contains(said, c.warning) || !recordsNothing.MatchString(said) {
			t.Errorf("%s: refused is %v, expected only the warning %q in:\n%s", name, refused, c.warning, said)
		}
	}
}
