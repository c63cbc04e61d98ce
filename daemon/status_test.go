package daemon

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/daemon/status"
	"github.com/cellshift/cellshift/internal/speed"
	"github.com/cellshift/cellshift/internal/torctltest"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/sink"
)

// runStatus returns the output of `cellshift status`, and whether it succeeded.
func runStatus(t *testing.T, args ...string) (out []byte, ok bool) {
	out, err := exec.CommandContext(t.Context(), binary(t), append([]string{"status"}, args...)...).Output()
	return out, err == nil
}

func TestStatusFindsEveryDaemonAndAgreesWithHealthAndDoctor(t *testing.T) {
	t.Parallel()
	tor := torctltest.Start(t, torctltest.Options{})
	recording, waiting := testConfig(t, tor.Address), testConfig(t, torctltest.SocketPath(t))
	recording.Monitor.Listen, waiting.Monitor.Listen = "127.0.0.1:0", "127.0.0.1:0"
	processes := map[*config.Config]*process{&recording: launch(t, recording), &waiting: launch(t, waiting)}
	send(t, tor.Subscriber(), tracetest.Loads(1, 7, tracetest.PageLength)...)
	waitForReport(t, recording, func(r status.Report) bool { return r.TracesLastHour == 7 })
	waitForReport(t, waiting, func(r status.Report) bool { return strings.Contains(fmt.Sprint(r.Problems), "no such file") })

	var summary status.Summary
	out, ok := runStatus(t, "--json")
	if must(t, json.Unmarshal(out, &summary)); ok {
		t.Error("status succeeds, though one daemon waits for tor")
	}
	for cfg, p := range processes {
		path := p.Args[len(p.Args)-1]
		index := slices.IndexFunc(summary.Instances, func(r status.Report) bool { return r.Config == path })
		if index < 0 {
			t.Fatalf("%s is missing from %s", path, out)
		}
		report := summary.Instances[index]
		code, body := p.health()
		_, isStatusOK := runStatus(t, "--config", path)
		results := []bool{
			report.Recording, report.Healthy, isStatusOK, code == http.StatusOK,
			p.metrics()["healthy"] == 1, diagnose(t, *cfg).Failures == 0,
		}
		if slices.Contains(results, cfg != &recording) {
			t.Errorf("the results are %v for %+v", results, report)
		}
		contains(t, body, report.Problems...)
	}

	path := writeConfig(t, recording)
	out, _ = runStatus(t, "--config", path)
	contains(t, string(out), "cellshift: recording in consent mode", "7 in the last hour, 7 in the last day")
	processes[&recording].terminate()
	out, _ = runStatus(t, "--config", path)
	contains(t, string(out), "NOT recording", "it has been stopped", "7 in the last day")
	processes[&waiting].terminate()
}

func TestRecentTracesLeaveTheHourAndThenTheDay(t *testing.T) {
	cfg, history, began := testConfig(t, "/absent"), status.LoadHistory(sink.Header{}), time.Now()
	history.AddTraces(5, began)
	for _, c := range []struct {
		age       time.Duration
		hour, day uint64
	}{{time.Hour, 5, 5}, {66 * time.Minute, 0, 5}, {24 * time.Hour, 0, 5}, {25 * time.Hour, 0, 0}} {
		r := status.NewReport(&cfg, status.Running, nil, history, began.Add(c.age))
		if r.TracesLastHour != c.hour || r.TracesLastDay != c.day {
			t.Errorf("after %v: %+v", c.age, r)
		}
	}
}

func TestTheLargestHistoryFitsTheStateFile(t *testing.T) {
	dir, err := sink.OpenDir(t.TempDir(), sink.DirOptions{Warn: func(err error) { t.Error(err) }})
	must(t, err)
	history, cause := status.LoadHistory(sink.Header{}), strings.Repeat(`"<&`, 1000)
	for age := time.Duration(0); age < 48*time.Hour; age += time.Minute {
		history.AddTraces(1e6, time.Now().Add(-age))
		history.AddGap(status.Gap{Start: time.Now(), Seconds: 1234.567, Cause: cause})
	}
	for _, kind := range status.LossKinds {
		history.AddLoss(kind.Name, math.MaxInt64, time.Now())
	}
	history.Failure = cause
	history.Expire(time.Now())
	history.Store(dir)
	must(t, dir.Close())
}

func TestADaemonAnswersNoOtherUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can become another user")
	}
	t.Parallel()
	cfg := testConfig(t, torctltest.Start(t, torctltest.Options{}).Address)
	start(t, cfg)
	waitForReport(t, cfg, func(r status.Report) bool { return r.Healthy })
	program, err := os.Open(binary(t))
	must(t, err)
	defer program.Close()
	cmd := exec.CommandContext(t.Context(), "/proc/self/fd/3", "status", "--json")
	cmd.Dir, cmd.ExtraFiles = "/", []*os.File{program}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	out, _ := cmd.Output()
	if contains(t, string(out), "run this with sudo"); strings.Contains(string(out), `"running"`) {
		t.Errorf("another user reads %s", out)
	}
}

func TestEveryAlertFiresInAPromtoolCase(t *testing.T) {
	t.Parallel()
	const promtool = "../bin/promtool"
	if _, err := os.Stat(promtool); err != nil {
		t.Skip("bin/promtool is missing; `make test` installs it")
	}
	speed.Run(t, promtool, "check", "rules", "--lint-fatal", "../etc/alerts.yml")
	speed.Run(t, promtool, "test", "rules", "testdata/alerts_test.yml")
	rules, err := os.ReadFile("../etc/alerts.yml")
	must(t, err)
	cases, err := os.ReadFile("testdata/alerts_test.yml")
	must(t, err)
	for _, match := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(string(rules), -1) {
		contains(t, string(cases), "alertname: "+match[1]+", exp_alerts: []", "alertname: "+match[1]+"\n        exp_alerts:\n")
	}
}

func TestTheQuietAlertsMetricExistsBeforeTheFirstCircuit(t *testing.T) {
	d := start(t, testConfig(t, torctltest.Start(t, torctltest.Options{}).Address))
	waitUntil(t, "the age to rise", func() bool { return d.metrics(t)["tor_last_event_age_seconds"] >= 1 })
}
