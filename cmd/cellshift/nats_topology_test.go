package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/cellshift/cellshift/internal/streamtest"
	"github.com/cellshift/cellshift/internal/tracetest"
)

func forEachRelease(t *testing.T, test func(*testing.T, streamtest.Release)) {
	t.Parallel()
	for _, release := range streamtest.Releases {
		t.Run(string(release), func(t *testing.T) {
			t.Parallel()
			test(t, release)
		})
	}
}

func (q *queue) writeFile(content string) string {
	path := filepath.Join(q.t.TempDir(), "file")
	q.must(os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (q *queue) writeShards(traceCount int) string {
	path := filepath.Join(q.t.TempDir(), "in")
	q.must(store(path, tracetest.Loads(1, traceCount, tracetest.GTT23Length)))
	return path
}

// writeConfig returns a daemon's config file with these keys under [nats].
func (q *queue) writeConfig(url string, settings map[string]string) string {
	text := fmt.Sprintf("[shards]\nexit_dir = '%s/exit'\nentry_dir = '%[1]s/entry'\n[nats]\nurl = '%s'\n", q.t.TempDir(), url)
	for key, value := range settings {
		if value != "true" {
			value = "'" + value + "'"
		}
		text += key + " = " + value + "\n"
	}
	return q.writeFile(text)
}

// checkAccess publishes, reads and acknowledges with the settings as flags, and then replays with them as config keys.
func (q *queue) checkAccess(url string, settings map[string]string) {
	q.t.Helper()
	var flags []string
	for key, value := range settings {
		flags = append(flags, "--nats-"+strings.ReplaceAll(key, "_", "-")+"="+value)
	}
	run := func(args ...string) *worker { return q.start(nil, append(args, flags...)...) }
	in, config := q.writeShards(20), q.writeConfig(url, settings)
	run("convert", in, url+"/S").assertExit(0, "wrote 20 traces")
	run("convert", url+"/S", url+"/T", "--durable", "w").assertExit(0, "wrote 20 traces")
	run("convert", url+"/S", "-", "--durable", "w").assertExit(0, "read 0 traces")
	run("convert", url+"/T", "-").assertExit(0, "read 20 traces")
	q.start(nil, "replay", in, "--config", config).assertExit(0, "stored 20 exit traces")
	run("convert", url+"/EXIT", "-").assertExit(0, "read 20 traces")

	var report strings.Builder
	_ = q.start(&report, "doctor", "--config", config, "--wait", "0s").Wait() // it fails, as there is no tor
	if !regexp.MustCompile(`(?m)^ok +stream `).MatchString(report.String()) {
		q.t.Errorf("doctor does not pass the stream:\n%s", &report)
	}
}

func TestAServerWithHandshakeFirst(t *testing.T) {
	t.Parallel()
	q := &queue{t: t, server: streamtest.Start(t, streamtest.Current)} // server 2.9 lacks the setting
	q.convert("-", "--nats-tls-first").assertExit(1, "handshake_first")
	caFile := q.server.RequireTLSFirst()
	withoutSetting := q.convert("-", "--nats-ca-file", caFile)
	q.checkAccess(q.server.URL, map[string]string{"tls_first": "true", "ca_file": caFile})
	withoutSetting.assertExit(1, "--nats-tls-first")
}

func TestWebSockets(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release streamtest.Release) {
		for _, scheme := range []string{"ws", "wss"} {
			q := &queue{t: t, server: streamtest.Start(t, release)}
			url, caFile := q.server.ListenWebSocket(scheme)
			q.checkAccess(url, map[string]string{"ca_file": caFile})
		}
	})
}

func TestAnNKeyUserWithAPrivateInboxPrefix(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release streamtest.Release) {
		q := &queue{t: t}
		key, err := nkeys.CreateUser()
		q.must(err)
		publicKey, err := key.PublicKey()
		q.must(err)
		seed, err := key.Seed()
		q.must(err)
		q.server = streamtest.Start(t, release, fmt.Sprintf(`authorization { users: [{nkey: %s, permissions: {
			publish: ["cellshift.>", "$JS.API.>", "$JS.ACK.>"], subscribe: "_INBOX_relay1.>"}}] }`, publicKey))
		seedFile := q.writeFile(string(seed) + "\r\n")
		q.convert("-", "--nats-nkey-file", seedFile).assertExit(1, "--nats-inbox-prefix")
		q.convert("-", "--nats-nkey-file", q.writeFile(publicKey)).assertExit(1, "starts with SU")
		q.convert("-", "--nats-inbox-prefix", "_INBOX_relay1.>").assertExit(2, "no wildcard")
		q.checkAccess(q.server.URL, map[string]string{"nkey_file": seedFile, "inbox_prefix": "_INBOX_relay1"})

		// `nk -gen user -pubout` writes both keys.
		bothKeys := q.writeFile(string(seed) + "\n" + publicKey + "\n")
		q.convert("-", "--nats-creds-file", bothKeys, "--nats-inbox-prefix", "_INBOX_relay1").assertExit(0, "read 20 traces")
	})
}

func TestALeafNodeReachesTheStreamsOfItsHub(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release streamtest.Release) {
		for _, leafDomain := range []string{streamtest.NoJetStream, "leaf"} {
			hub, leaf := streamtest.StartLeaf(t, release, "hub", leafDomain)
			q := &queue{t: t, server: leaf}
			q.checkAccess(leaf.URL, map[string]string{"domain": "hub"})
			q.convert("-").assertExit(1, "--nats-domain")
			if count := streamtest.Info(hub.Client(), "EXIT").State.Msgs; count != 20 {
				t.Errorf("the hub has %d messages; expected 20", count)
			}
		}
	})
}

func TestStreamsOnAHubAndItsLeafThatShareASubject(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release streamtest.Release) {
		for _, c := range []struct{ hub, leaf, target string }{{"hub", "leaf", "hub"}, {"hub", "leaf", ""}, {"", "", ""}} {
			hub, leaf := streamtest.StartLeaf(t, release, c.hub, c.leaf)
			q := &queue{t: t, server: leaf}
			in := q.writeShards(375)
			for name, args := range map[string][]string{
				"S":    {"convert", in, q.getURL("S"), "--nats-domain", c.target},
				"EXIT": {"replay", in, "--config", q.writeConfig(leaf.URL, map[string]string{"domain": c.target})},
			} {
				// The hub's sequence numbers run ahead of the leaf's.
				q.must(store(hub.URL+"/"+name, tracetest.Loads(2, 100, tracetest.GTT23Length)))
				config := jetstream.StreamConfig{Name: name, Subjects: []string{"cellshift." + name}}
				_, err := leaf.Client().CreateStream(t.Context(), config)
				q.must(err)

				// It can succeed only while the leaf's acknowledgements are the faster ones.
				w := q.start(nil, args...)
				err, count := w.Wait(), streamtest.Info(leaf.Client(), name).State.Msgs
				isRefused := err != nil && strings.Contains(w.stderr.String(), "also acknowledges the subject cellshift."+name)
				if isStored := err == nil && count == 375 && c.target == ""; count > 375 || !isStored && !isRefused {
					t.Errorf("%+v: the leaf's %s has %d messages of 375, with %v: %s", c, name, count, err, &w.stderr)
				}
			}
		}
	})
}

// startAndWaitForOutage starts cellshift, and returns once it has reported that it waits for NATS.
func (q *queue) startAndWaitForOutage(args ...string) (waitForExit func() (stderr string)) {
	q.t.Helper()
	cmd := exec.CommandContext(q.t.Context(), "cellshift", args...)
	pipe, err := cmd.StderrPipe()
	q.must(err)
	q.must(cmd.Start())
	stderr := bufio.NewReader(pipe)
	if line, _ := stderr.ReadString('\n'); !strings.Contains(line, "JetStream is unavailable") {
		q.t.Fatalf("%v: the first line is %q", args, line)
	}
	return func() string {
		rest, _ := io.ReadAll(stderr)
		if err := cmd.Wait(); err != nil {
			q.t.Errorf("%v: %v: %s", args, err, rest)
		}
		return string(rest)
	}
}

func TestAWorkerOnAThreeServerCluster(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release streamtest.Release) {
		const traceCount = 3000
		servers := streamtest.NewCluster(t, release)
		q := &queue{t: t, server: servers[0]}
		q.server.Restart()
		waitForWriter := q.startAndWaitForOutage("convert", q.writeShards(traceCount), q.getURL("EXIT"), "--nats-replicas", "3")
		servers[1].Restart()
		servers[2].Restart()
		waitForWriter()

		q.js = q.server.Client()
		q.createConsumer(jetstream.ConsumerConfig{Durable: "defaults"})
		for _, name := range []string{"created", "defaults"} {
			w := q.convert(q.getURL(name), "--durable", name)
			w.assertExit(0, fmt.Sprint("wrote ", traceCount))
			info := q.getConsumerInfo(name)
			if info.Delivered.Consumer != traceCount || !isDrained(info) || len(info.Cluster.Replicas) != 2 {
				t.Errorf("expected %d acknowledged deliveries, but the consumer is at %+v: %s", traceCount, info, &w.stderr)
			}
		}

		// With two servers down there is no leader, and a reader waits.
		servers[1].Kill()
		servers[2].Kill()
		q.server.Restart()
		waitForReader := q.startAndWaitForOutage("convert", q.getURL("EXIT"), "-")
		servers[1].Restart()
		if stderr := waitForReader(); !strings.Contains(stderr, fmt.Sprint("read ", traceCount)) {
			t.Error(stderr)
		}
	})
}

func TestEveryWorkerCommandAcknowledgesAsItsDirectoryGrows(t *testing.T) {
	onEachServer(t, func(t *testing.T, q *queue) {
		q.add(1125) // more than the default max_ack_pending
		for _, command := range [][]string{{"defend", "--defense", "front"}, {"move"}, {"morph", "1", "--pool", q.writeShards(50)}} {
			name := command[0]
			q.createConsumer(jetstream.ConsumerConfig{Durable: name})
			args := slices.Concat([]string{name, q.getURL("EXIT"), filepath.Join(t.TempDir(), "out"), "--durable", name}, command[1:])
			if q.start(nil, args...).assertExit(0, "read 1125 traces"); !isDrained(q.getConsumerInfo(name)) {
				t.Errorf("%s left its consumer at %+v", name, q.getConsumerInfo(name))
			}
		}
	})
}
