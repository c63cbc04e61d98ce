package patchtest

import (
	"errors"
	"fmt"
	"net/textproto"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cellshift/cellshift/collector"
	"github.com/cellshift/cellshift/lab/torlab"
	"github.com/cellshift/cellshift/torctl"
	"github.com/cellshift/cellshift/trace"
)

func TestConsent(t *testing.T) {
	t.Parallel()
	// The token as a Windows editor might save it.
	consent := []string{"CellTraceMode consent", tokenLine(t, "\ufeff"+strings.ToUpper(token)+"\r\n", 0o600)}
	const everything = "Log debug stdout"
	single := []string{"ConfluxEnabled 0", "__DisablePredictedCircuits 1"}
	network := start(t, torlab.Config{Conflux: true, Nodes: []torlab.Spec{
		{Role: torlab.Guard, Torrc: consent},
		{Role: torlab.Guard, Torrc: consent, Name: "guard2"},
		{Role: torlab.Middle, Torrc: consent},
		{Role: torlab.Middle, Torrc: consent, Name: "middle2"},
		{Role: torlab.Exit, Torrc: slices.Concat(consent, []string{everything})},
		{Role: torlab.Exit, Torrc: []string{everything, "SafeLogging 0"}, Name: "off"},
		{Role: torlab.Client, Path: []string{"exit"}, Torrc: single},
		{Role: torlab.Client, Path: []string{"exit"}, Name: "conflux"},
		{Role: torlab.Client, Path: []string{"off"}, Torrc: single, Name: "offclient"},
	}})
	exit, client, conflux := network.Node("exit"), network.Node("client"), network.Node("conflux")
	bystanders := []*watcher{watch(t, network.Node("off"))}
	for _, node := range network.Nodes(torlab.Guard, torlab.Middle) {
		bystanders = append(bystanders, watch(t, node))
	}

	t.Run("without consent there is no event", func(t *testing.T) { testNoConsent(t, exit, client, conflux) })
	t.Run("a marked circuit is recorded", func(t *testing.T) { testMarked(t, exit, client) })
	t.Run("labels survive", func(t *testing.T) { testLabels(t, exit, client) })
	t.Run("a mark covers a conflux set", func(t *testing.T) { testConflux(t, exit, conflux) })
	t.Run("an unused leg gives no trace", func(t *testing.T) { testEmptyLeg(t, exit, conflux) })
	t.Run("limits", func(t *testing.T) { testLimits(t, exit, client) })
	t.Run("late controllers", func(t *testing.T) { testLateController(t, exit, client) })
	t.Run("load markers", func(t *testing.T) { testLoadMarkers(t, exit, client) })
	t.Run("options are fixed", func(t *testing.T) { testFixedOptions(t, exit, client) })
	t.Run("a lost token keeps no relay down", func(t *testing.T) { testLostToken(t, exit, client) })

	offClient := network.Node("offclient")
	mark(t, offClient, "off", marker(t, "site00", token))
	load(t, offClient, "off", 1000)
	checkRepliesWithoutToken(t, offClient, token)
	for _, c := range []*torlab.Node{client, offClient} {
		if resolve(t, c, "resolve", marker(t, "site00", token)) || !resolve(t, c, "resolve", "site.test") {
			t.Errorf("through %s, the site should resolve and a marker should not", c.Name)
		}
	}
	for _, w := range bystanders {
		w.checkSilent()
	}
	checkTokenUnseen(t, network)
}

// waitForOneSet leaves the client with one conflux set and building no more. It
// would otherwise move to a newer set, even between streams that share
// credentials.
func waitForOneSet(t *testing.T, client *torlab.Node) {
	t.Helper()
	ctx := bounded(t)
	_, err := client.Ask(ctx, "SETCONF __DisablePredictedCircuits=0")
	check(t, errors.Join(err, client.AwaitConflux(ctx)))
	_, err = client.Ask(ctx, "SETCONF __DisablePredictedCircuits=1")
	check(t, err)
}

func testNoConsent(t *testing.T, exit, client, conflux *torlab.Node) {
	w := watch(t, exit)
	load(t, client, "unmarked", 100_000)
	mark(t, client, "unmarked", marker(t, "too-late", token))
	load(t, client, "unmarked", 100_000)

	for _, host := range []string{
		marker(t, "wrong", wrongToken),
		marker(t, "short", token[:31]),
		"long." + token + "0.cellshift.invalid",
		token + ".cellshift.invalid",
		"no-token.cellshift.invalid",
		"0189." + token + ".b32.cellshift.invalid", // not base32
		"74." + token + ".b32.cellshift.invalid",   // not UTF-8
	} {
		mark(t, client, host, host)
		mark(t, client, host, marker(t, "second-guess", token))
		load(t, client, host, 10_000)
	}

	waitForOneSet(t, conflux)
	load(t, conflux, "unmarked", 300_000)
	mark(t, conflux, "unmarked", marker(t, "too-late", token))
	w.finish(client)
	w.finish(conflux)
	w.checkSilent()
}

func testMarked(t *testing.T, exit, client *torlab.Node) {
	w := watch(t, exit)
	const size = 500_000
	mark(t, client, "marked", marker(t, "site00", token))
	load(t, client, "marked", size)
	r := w.one(client)

	expected := torctl.Closing{Position: trace.Exit, Label: "site00", Port: 443, SendmeInc: 31, MarkerBegin: -1, MarkerEnd: -1}
	if r.Closing != expected {
		t.Errorf("closed with %+v, expected %+v", r.Closing, expected)
	}
	first := slices.Clone(r.cells[:4])
	for i := range first {
		first[i].Time = 0
	}
	if !slices.Equal(first, []trace.Cell{
		{Dir: trace.ToServer, Cmd: trace.CmdCreate2},
		{Dir: trace.ToClient, Cmd: trace.CmdCreated2},
		{Dir: trace.ToServer, Cmd: trace.CmdRelayEarly, Relay: trace.RelayBegin},
		{Dir: trace.ToClient, Cmd: trace.CmdRelay, Relay: trace.RelayConnected},
	}) || r.cells[0].Time != 0 || r.cells[3].Time <= r.cells[1].Time {
		t.Errorf("the trace starts %+v, expected the handshake and the load's stream, with no marker", r.cells[:4])
	}
	if last := r.cells[len(r.cells)-1]; last.Cmd != trace.CmdDestroy {
		t.Errorf("the trace ends with %+v, expected DESTROY", last)
	}
	// The client's DESTROY may overtake its last few SENDMEs.
	data, sendmes := r.relays(trace.ToClient, trace.RelayData), r.relays(trace.ToServer, trace.RelaySendme)
	if data < size/498 || data > size/450 || sendmes < data/31/2 || sendmes > data/31 {
		t.Errorf("%d bytes took %d DATA cells and %d SENDMEs", size, data, sendmes)
	}
}

func testLabels(t *testing.T, exit, client *torlab.Node) {
	w := watch(t, exit)
	hosts := map[string]string{"www.example.org": strings.ToUpper("www.example.org." + token + ".cellshift.invalid")}
	longest := strings.Repeat("é", torctl.MaxMarkerLabel/2)
	for _, label := range []string{"a", "b32", "Crème brûlée", "news.example.org/?q=1", "東京\r\n650 x", longest} {
		hosts[label] = marker(t, label, token)
	}
	for label, host := range hosts {
		mark(t, client, host, host)
		if got := w.one(client).Label; got != label {
			t.Errorf("label %q arrived as %q", label, got)
		}
	}
}

func testConflux(t *testing.T, exit, client *torlab.Node) {
	w := watch(t, exit)
	const size = 1_000_000
	sets := map[string]bool{}
	for _, label := range []string{"first", "second"} {
		waitForOneSet(t, client)
		mark(t, client, label, marker(t, label, token))
		load(t, client, label, size)
		legs := w.finish(client)
		if len(legs) != 2 || slices.ContainsFunc(legs, hasGap) || len(legs[0].Set) != 32 || legs[0].Set != legs[1].Set {
			t.Fatalf("expected two whole legs of one set, got:\n%s", &w.text)
		}
		sets[legs[0].Set] = true
		var begins, ends, data int
		for _, leg := range legs {
			if leg.Label != label || leg.Truncated || leg.Port != 443 || leg.relays(trace.ToServer, trace.RelayLink) != 1 {
				t.Errorf("a leg has %+v and starts %+v", leg.Closing, leg.cells[:4])
			}
			begins += leg.relays(trace.ToServer, trace.RelayBegin)
			ends += leg.relays(trace.ToClient, trace.RelayEnd)
			data += leg.relays(trace.ToClient, trace.RelayData)
		}
		if begins != 1 || ends != 0 || data < size/498 {
			t.Errorf("the legs have %d BEGINs, %d ENDs and %d DATA cells; expected the whole load and no marker", begins, ends, data)
		}
	}
	if len(sets) != 2 {
		t.Error("two sets share an id")
	}
}

func testEmptyLeg(t *testing.T, exit, client *torlab.Node) {
	w := watch(t, exit)
	isUnused := func(leg *recording) bool {
		return trace.FirstBegin(leg.cells) < 0 && leg.relays(trace.ToServer, trace.RelayEnd) == 0
	}
	// Each end picks a leg, so even a small load may use both.
	var legs []*recording
	for !slices.ContainsFunc(legs, isUnused) {
		if len(legs) > 60 {
			t.Fatal("every load used both legs")
		}
		isolation := fmt.Sprint("small", len(legs))
		waitForOneSet(t, client)
		mark(t, client, isolation, marker(t, "small", token))
		load(t, client, isolation, 1000)
		legs = append(legs, w.finish(client)...)
	}

	c := collector.New(1 << 20)
	for line := range strings.Lines(w.text.String()) {
		var e torctl.Event
		e.Parse([]byte(strings.TrimSpace(line)))
		c.Add(&e)
	}
	if got := c.Counts(); got.Finished != uint64(len(legs)-1) || got.Dropped[collector.EmptyLeg] != 1 {
		t.Errorf("one of %d legs was unused, but the accounts are %+v for:\n%s", len(legs), got, &w.text)
	}
}

func testLostToken(t *testing.T, exit, client *torlab.Node) {
	ctx := bounded(t)
	lines := "CellTraceMode consent\nCellTraceTokenFile /none\n"
	check(t, os.WriteFile(exit.TorrcFile, []byte(lines), 0o600))
	reboot(t, exit)
	conn, err := torctl.Dial(ctx, torctl.Config{Address: exit.ControlSocket})
	check(t, err)
	defer conn.Close()
	if mode, err := conn.Mode(); mode != "off" || err == nil || !strings.Contains(err.Error(), "Can't open CellTraceTokenFile") {
		t.Errorf("the mode is %q, with the error %v", mode, err)
	}

	check(t, os.WriteFile(exit.TorrcFile, []byte(lines+"SafeLogging 0\nContactInfo idle"), 0o600))
	check(t, exit.Signal(syscall.SIGHUP))
	check(t, exit.Await(ctx, "the reload", func() bool {
		contact, _ := exit.Ask(ctx, "GETCONF ContactInfo")
		return contact == "ContactInfo=idle"
	}))
	w := watch(t, exit)
	mark(t, client, "no token", marker(t, "site00", token))
	load(t, client, "no token", 10_000)
	w.checkSilent()
}

func testLimits(t *testing.T, exit, client *torlab.Node) {
	w := watch(t, exit)
	mark(t, client, "long", marker(t, "long", token))
	load(t, client, "long", 3_000_000)
	if r := w.one(client); len(r.cells) != 5000 || !r.Truncated {
		t.Errorf("a long circuit gave %d cells, truncated %v", len(r.cells), r.Truncated)
	}

	for range 20 {
		resolve(t, client, "held", "site.test")
	}
	mark(t, client, "held", marker(t, "held", token))
	load(t, client, "held", 10_000)
	if r := w.one(client); len(r.cells) != 32 || !r.Truncated {
		t.Errorf("of 42 cells before the first BEGIN, tor kept %d, truncated %v", len(r.cells), r.Truncated)
	}
}

func testLateController(t *testing.T, exit, client *torlab.Node) {
	gone := watch(t, exit)
	mark(t, client, "orphan", marker(t, "orphan", token))
	_, err := torlab.Request(gone.conn, "SETEVENTS")
	check(t, err)
	mark(t, client, "unheard", marker(t, "unheard", token))

	early := watch(t, exit)
	mark(t, client, "early", marker(t, "early", token))
	late := watch(t, exit)
	mark(t, client, "both", marker(t, "both", token))
	for _, circuit := range []string{"orphan", "unheard", "early", "both"} {
		load(t, client, circuit, 300_000)
	}
	if heard := early.finish(client); len(heard) != 2 || slices.ContainsFunc(heard, hasGap) {
		t.Errorf("the early controller should have two whole traces:\n%s", &early.text)
	}
	if label := late.one(client).Label; label != "both" {
		t.Errorf("the late controller heard of %q", label)
	}
	if late.drops != (torctl.Drops{Unheard: 1}) {
		t.Errorf("dropped %+v, expected one circuit unheard", late.drops)
	}
}

func testFixedOptions(t *testing.T, exit, client *torlab.Node) {
	ctx := bounded(t)
	const getconf = "GETCONF CellTraceMode CellTraceTokenFile CellTraceMaxCells CellTraceBacklog SafeLogging"
	before, err := exit.Ask(ctx, getconf)
	check(t, err)
	otherToken := tokenLine(t, wrongToken, 0o600)
	changes := []string{
		"CellTraceMode testnet", "CellTraceMode off", otherToken, "CellTraceMaxCells 7", "CellTraceBacklog 100000", "SafeLogging 0",
	}
	commands := []string{"RESETCONF CellTraceMode", "RESETCONF CellTraceTokenFile"}
	for _, change := range changes {
		commands = append(commands, "SETCONF "+strings.Replace(change, " ", "=", 1))
	}
	for _, command := range commands {
		if _, err := exit.Ask(ctx, command); !errors.As(err, new(*textproto.Error)) {
			t.Errorf("%s: %v, expected a refusal", command, err)
		}
	}

	w := watch(t, exit)
	torrc := strings.Join(slices.Concat(changes[:1], changes[2:], []string{"ContactInfo reloaded"}), "\n")
	check(t, os.WriteFile(exit.TorrcFile, []byte(torrc), 0o600))
	check(t, exit.Signal(syscall.SIGHUP))
	check(t, exit.Await(ctx, "the reload", func() bool {
		contact, _ := exit.Ask(ctx, "GETCONF ContactInfo")
		return contact == "ContactInfo=reloaded"
	}))
	if after, err := exit.Ask(ctx, getconf); err != nil || after != before {
		t.Errorf("the options went from\n%s\nto\n%s (%v)", before, after, err)
	}
	if n := strings.Count(exit.Log(), "Keeping the running value of"); n != 5 {
		t.Errorf("tor warned of %d kept options, expected 5", n)
	}
	load(t, client, "unmarked after", 10_000)
	mark(t, client, "new token", marker(t, "new", wrongToken))
	mark(t, client, "old token", marker(t, "old", token))
	load(t, client, "old token", 10_000)
	if r := w.one(client); r.Label != "old" || r.Truncated {
		t.Errorf("after the reload, recorded %+v", r.Closing)
	}
}
