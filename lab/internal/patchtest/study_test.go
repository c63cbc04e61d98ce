package patchtest

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"net/textproto"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cellshift/cellshift/lab/torlab"
	"github.com/cellshift/cellshift/torctl"
	"github.com/cellshift/cellshift/trace"
)

const (
	studyKey    = "6b3f1c0a9d8e7f605142332415a6b7c8d9eaf00112233445566778899aabbccd"
	siteAddress = "10.128.0.1"
	// pastTheLimit is a load that ends its trace at once, which closing its circuit may not.
	pastTheLimit = 15_000
	otherKey     = "00000000000000000000000000000000000000000000000000000000000000ff"
)

func inDays(days int) string { return time.Now().UTC().AddDate(0, 0, days).Format(time.DateOnly) }

func keyLine(tb testing.TB, content string, mode os.FileMode) string {
	return strings.Replace(tokenLine(tb, content, mode), "Token", "StudyKey", 1)
}

func studyLines(tb testing.TB, key string, more ...string) []string {
	lines := []string{keyLine(tb, key, 0o600), "CellTraceMode study", "CellTraceMaxCells 24", "CellTraceStudyEnd " + inDays(30)}
	return append(lines, more...)
}

// hashed makes a label as docs/protocol.md defines it.
func hashed(key, purpose, name string) string {
	secret, _ := hex.DecodeString(key)
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte(purpose + ":" + name))
	return fmt.Sprintf("hmac-%x", mac.Sum(nil)[:16])
}

func TestStudy(t *testing.T) {
	t.Parallel()
	const maxPercent = "CellTraceStudyPercent 20"
	single := []string{"ConfluxEnabled 0", "__DisablePredictedCircuits 1", "MaxClientCircuitsPending 128"}
	nodes := []torlab.Spec{
		{Role: torlab.Exit, Torrc: studyLines(t, studyKey, maxPercent)},
		{Role: torlab.Exit, Name: "twin", Torrc: studyLines(t, "\ufeff"+strings.ToUpper(studyKey)+"\r\n", maxPercent)},
		{Role: torlab.Exit, Name: "other", Torrc: studyLines(t, otherKey, tokenLine(t, token, 0o600))},
		{Role: torlab.Exit, Name: "linked", Torrc: studyLines(t, studyKey, maxPercent)},
		{Role: torlab.Guard, Torrc: studyLines(t, studyKey, maxPercent)},
		{Role: torlab.Guard, Name: "guard2", Torrc: studyLines(t, studyKey, maxPercent)},
		{Role: torlab.Client, Name: "conflux", Path: []string{"linked"}},
		{Role: torlab.Client, Name: "service", Torrc: []string{"ConfluxEnabled 0"}},
		{Role: torlab.Client, Name: "visitor", Torrc: []string{"ConfluxEnabled 0"}},
	}
	for _, name := range []string{"middle", "middle2", "middle3"} {
		nodes = append(nodes, torlab.Spec{Role: torlab.Middle, Name: name, Torrc: studyLines(t, studyKey, maxPercent)})
	}
	for _, name := range []string{"exit", "twin", "other"} {
		nodes = append(nodes, torlab.Spec{Role: torlab.Client, Name: name + "client", Path: []string{name}, Torrc: single})
	}
	network := start(t, torlab.Config{Conflux: true, Nodes: nodes})
	var bystanders []*watcher
	for _, node := range network.Nodes(torlab.Guard, torlab.Middle) {
		bystanders = append(bystanders, watch(t, node))
	}

	t.Run("onion services", func(t *testing.T) { testOnionService(t, network) })
	var exits sync.WaitGroup // each has its own client, and they mostly wait
	at := func(name, clientName string, test func(t *testing.T, exit, client *torlab.Node)) {
		exits.Go(func() {
			t.Run(name, func(t *testing.T) { test(t, network.Node(name), network.Node(clientName)) })
		})
	}
	at("exit", "exitclient", func(t *testing.T, exit, client *torlab.Node) {
		testSample(t, exit, client, studyKey, 300, 0.2)
		testDestroyedKey(t, exit, client)
		testRebootAfterTheEnd(t, exit, client, "")
	})
	at("twin", "twinclient", func(t *testing.T, exit, client *torlab.Node) {
		testSample(t, exit, client, studyKey, 100, 0.2)
		testHostNames(t, network, exit, client)
		testEndDate(t, exit, client)
		testRebootAfterTheEnd(t, exit, client, hashed(studyKey, "key", "id"))
	})
	at("other", "otherclient", func(t *testing.T, exit, client *torlab.Node) {
		testSample(t, exit, client, otherKey, 600, 0.02)
		checkRepliesWithoutToken(t, client, token)
	})
	at("linked", "conflux", testOneDraw)
	exits.Wait()
	for _, w := range bystanders {
		w.checkSilent()
	}
	checkTokenUnseen(t, network)
}

// visit connects to address on each of n new circuits, and leaves them open. If
// size isn't 0, each then loads that much from the site.
func visit(t *testing.T, client *torlab.Node, address string, n int, size int64) {
	t.Helper()
	group, ctx := errgroup.WithContext(bounded(t))
	group.SetLimit(50)
	round := time.Now().UnixNano()
	for i := range n {
		group.Go(func() error {
			isolation := fmt.Sprint(round, i)
			if conn, err := client.Dial(ctx, isolation, address); err == nil {
				_ = conn.Close()
			} else if !errors.Is(err, torlab.ErrRefused) { // as a marker is
				return err
			}
			if size == 0 {
				return nil
			}
			return fetch(ctx, client, isolation, size)
		})
	}
	check(t, group.Wait())
}

// drawn visits until some circuit is in the sample.
func drawn(t *testing.T, w *watcher, client *torlab.Node, address string, size int64) {
	t.Helper()
	for tries := 0; len(w.open)+len(w.closed) == 0; w.sync() {
		tries++
		if tries > 20 {
			t.Fatalf("no circuit to %s was drawn", address)
		}
		visit(t, client, address, 8, size)
	}
}

func testSample(t *testing.T, exit, client *torlab.Node, key string, circuits int, share float64) {
	w := watch(t, exit)
	for range circuits / 100 {
		visit(t, client, site, 100, pastTheLimit)
		check(t, client.CloseCircuits(bounded(t)))
	}
	w.sync()
	// Five standard deviations: chance fails this about once in 100,000 runs.
	mean := float64(circuits) * share
	t.Logf("%s drew %d of %d circuits at %g%%", exit.Name, len(w.closed), circuits, 100*share)
	if len(w.closed) == 0 || math.Abs(float64(len(w.closed))-mean) > 5*math.Sqrt(mean*(1-share)) {
		t.Errorf("expected about %.0f", mean)
	}
	for _, r := range w.closed {
		if r.Label != hashed(key, "domain", "site.test") || r.Host != hashed(key, "host", "site.test") ||
			r.Position != trace.Exit || r.Port != 443 || r.Key != "" || r.gap || r.cells[0].Cmd != trace.CmdCreate2 {
			t.Fatalf("closed with %+v", r.Closing)
		}
	}
}

func testHostNames(t *testing.T, network *torlab.Network, exit, client *torlab.Node) {
	mine := marker(t, "mine", token)
	for _, c := range []struct{ asked, host, domain string }{
		{"WWW.Planted.CO.UK.", "www.planted.co.uk", "planted.co.uk"},
		{"a.planted.github.io", "a.planted.github.io", "planted.github.io"},
		{"planted", "planted", "planted"},
		{siteAddress, siteAddress, siteAddress},
		{mine, mine, "cellshift.invalid"},
	} {
		listener, err := network.Listen(c.host, 443)
		check(t, err)
		w := watch(t, exit)
		drawn(t, w, client, c.asked+":443", pastTheLimit)
		host, domain := hashed(studyKey, "host", c.host), hashed(studyKey, "domain", c.domain)
		if r := w.closed; len(r) == 0 || r[0].Host != host || r[0].Label != domain {
			t.Errorf("%s should be labelled as %s under %s", c.asked, c.host, c.domain)
		}
		check(t, errors.Join(listener.Close(), w.conn.Close()))
	}
}

// With a draw for each leg, eight in nine recorded sets would lack one.
func testOneDraw(t *testing.T, exit, client *torlab.Node) {
	w := watch(t, exit)
	for round := 0; len(w.open)+len(w.closed) == 0 && round < 100; round++ {
		check(t, client.CloseCircuits(bounded(t)))
		waitForOneSet(t, client)
		load(t, client, fmt.Sprint(round), pastTheLimit)
		w.sync()
	}
	if len(w.open)+len(w.closed) != 2 || len(w.closed) == 0 || w.closed[0].Set == "" {
		t.Errorf("expected both legs of a set or neither, got:\n%s", &w.text)
	}
}

// Each visit has introduction and rendezvous circuits of its own.
func testOnionService(t *testing.T, network *torlab.Network) {
	var exits []*watcher
	for _, node := range network.Nodes(torlab.Exit) {
		exits = append(exits, watch(t, node))
	}
	service, visitor := network.Node("service"), network.Node("visitor")
	reply, err := service.Ask(bounded(t), "ADD_ONION NEW:ED25519-V3 Flags=Detach,DiscardPK Port=443,"+siteAddress+":443")
	check(t, err)
	onion := strings.TrimPrefix(strings.Fields(reply)[0], "ServiceID=") + ".onion:443"
	ctx := bounded(t)
	for i := range 30 {
		check(t, visitor.Await(ctx, "the onion service", func() bool {
			conn, err := visitor.Dial(ctx, fmt.Sprint(i), onion)
			if err != nil {
				_, _ = visitor.Ask(ctx, "SIGNAL NEWNYM") // or it won't ask for the descriptor again
				return false
			}
			return conn.Close() == nil
		}))
	}
	service.Stop(syscall.SIGKILL)
	visitor.Stop(syscall.SIGKILL)
	for _, w := range exits {
		w.checkSilent()
		check(t, w.conn.Close())
	}
}

// checkOver waits for tor to end the study, which must cut the open traces
// short, and leave the relay carrying traffic that it doesn't record.
func checkOver(t *testing.T, w *watcher, client *torlab.Node, cause string) {
	t.Helper()
	check(t, w.node.Await(bounded(t), "the study's end", func() bool { return strings.Contains(w.node.Log(), cause) }))
	w.sync()
	if len(w.open) > 0 || !slices.ContainsFunc(w.closed, func(r *recording) bool { return r.Truncated }) {
		t.Errorf("open traces were not cut short:\n%s", &w.text)
	}
	check(t, w.node.Signal(syscall.SIGHUP))
	check(t, w.node.Await(bounded(t), "the reload", func() bool { return strings.Contains(w.node.Log(), "Received reload signal") }))
	after := watch(t, w.node)
	visit(t, client, site, 60, 0)
	load(t, client, "after", 1000)
	after.sync()
	if after.text.Len() > 0 {
		t.Errorf("after the end, tor sent:\n%s", &after.text)
	}
}

func testDestroyedKey(t *testing.T, exit, client *torlab.Node) {
	changes := []string{"CellTraceStudyPercent=1", "CellTraceStudyEnd=" + inDays(60), "CellTraceStudyKeyFile=/x", "SafeLogging=0"}
	for _, change := range changes {
		if _, err := exit.Ask(bounded(t), "SETCONF "+change); !errors.As(err, new(*textproto.Error)) {
			t.Errorf("SETCONF %s: %v, expected a refusal", change, err)
		}
	}
	w := watch(t, exit)
	drawn(t, w, client, site, 0)
	reply, err := exit.Ask(bounded(t), "GETCONF CellTraceStudyKeyFile")
	check(t, err)
	_, path, _ := strings.Cut(reply, "=")
	// As shred does it: in place, and to the same size.
	key, err := os.OpenFile(strings.Trim(path, `"`), os.O_WRONLY, 0)
	check(t, err)
	_, err = key.WriteString("0000")
	check(t, errors.Join(err, key.Close()))
	checkOver(t, w, client, "its key file was destroyed")
	if reply, err := exit.Ask(bounded(t), "GETINFO celltrace/dropped"); err != nil || !strings.Contains(reply, " over=1") {
		t.Errorf("the status is %q, %v", reply, err)
	}
	check(t, os.Remove(key.Name()))
}

func testRebootAfterTheEnd(t *testing.T, exit, client *torlab.Node, keyID string) {
	reboot(t, exit)
	conn, err := torctl.Dial(bounded(t), torctl.Config{Address: exit.ControlSocket})
	check(t, err)
	defer conn.Close()
	mode, err := conn.Mode()
	check(t, err)
	study, err := conn.Study()
	check(t, err)
	if mode != "study" || !study.Over || study.KeyID != keyID {
		t.Errorf("the mode is %q, and the study %+v", mode, study)
	}
	w := watch(t, exit)
	visit(t, client, site, 50, 1000)
	w.checkSilent()
}

func testEndDate(t *testing.T, exit, client *torlab.Node) {
	// On a busy machine the end may come before a circuit does; then it is put off.
	for wait := 3 * time.Second; wait < testTimeout; wait *= 2 {
		exit.Stop(syscall.SIGKILL)
		end := time.Now().Add(wait).Truncate(time.Second)
		torrc := studyLines(t, studyKey, "CellTraceStudyPercent 20", "CellTraceStudyEnd "+end.UTC().Format("2006-01-02T15:04:05"))
		check(t, os.WriteFile(exit.TorrcFile, []byte(strings.Join(torrc, "\n")), 0o600))
		if exit.Start(bounded(t)) != nil {
			continue
		}
		w := watch(t, exit)
		visit(t, client, site, 30, 0)
		w.sync()
		if len(w.open) > 0 {
			time.Sleep(time.Until(end))
			checkOver(t, w, client, "its end date has come")
			return
		}
	}
	t.Error("no circuit was recorded before the end")
}
