package daemon

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/daemon/status"
	"github.com/cellshift/cellshift/internal/torctltest"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/trace/shard"
)

// confined runs the test again in namespaces of its own, where file permissions
// bind even if the caller is root, and where it may mount a small disk. It
// reports whether this is that second run.
func confined(t *testing.T) bool {
	t.Helper()
	const mark = "CELLSHIFT_TEST_CONFINED"
	if os.Getenv(mark) != "" {
		return true
	}
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^"+t.Name()+"$", "-test.v", fmt.Sprint("-seeds=", *seedCount))
	cmd.Env = append(os.Environ(), mark+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: 1000, HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: 1000, HostID: os.Getgid(), Size: 1}},
		AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN},
	}
	out, err := cmd.CombinedOutput()
	if _, ran := errors.AsType[*exec.ExitError](err); err != nil && !ran {
		t.Skip("this machine allows no user namespace:", err)
	}
	if err == nil && strings.Contains(string(out), "--- SKIP: "+t.Name()) {
		t.Skip(string(out))
	}
	if err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		t.Errorf("%v\n%s", err, out)
	} else {
		t.Logf("%s", out)
	}
	return false
}

func TestAFullDiskIsSurvived(t *testing.T) {
	if !confined(t) {
		return
	}
	tor := torctltest.Start(t, torctltest.Options{})
	cfg := testConfig(t, tor.Address)
	disk := mountSmallDisk(t, cfg)
	loads, ballast := tracetest.Loads(1, 20, tracetest.PageLength), filepath.Join(disk, "ballast")
	fill := func() {
		if err := os.WriteFile(ballast, make([]byte, 1<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
			t.Fatal("the disk is not full:", err)
		}
	}

	d := start(t, cfg)
	session := tor.Subscriber()
	send(t, session, loads...)
	d.waitForCircuits(20)
	fill()
	send(t, session, loads...)
	d.waitForCircuits(40)
	contains(t, d.logged.String(), "is full; free some space")
	dropped := d.Stats().Dropped["write_failed"]
	must(t, os.Remove(ballast))
	send(t, session, loads...)
	d.waitForCircuits(60)
	before := d.stop()
	if dropped == 0 || before.Published != 60-dropped {
		t.Errorf("%d were dropped on the full disk, and in the end %+v", dropped, before)
	}

	// A start on a full disk is survived too.
	fill()
	d = start(t, cfg)
	session = tor.Subscriber()
	send(t, session, loads...)
	d.waitForCircuits(20)
	must(t, os.Remove(ballast))
	send(t, session, loads...)
	d.waitForCircuits(40)
	must(t, d.end())
	if n := len(stored(t, cfg.Shards.ExitDir)); uint64(n) != before.Published+20 {
		t.Errorf("got %d traces, after %d", n, before.Published)
	}
}

func TestAnUnwritableDirectoryIsSurvived(t *testing.T) {
	if !confined(t) {
		return
	}
	tor := torctltest.Start(t, torctltest.Options{})
	cfg, loads := testConfig(t, tor.Address), tracetest.Loads(1, 5, tracetest.PageLength)
	entry := cfg.Shards.EntryDir
	d := start(t, cfg)
	session := tor.Subscriber()
	must(t, os.Chmod(entry, 0o500))
	send(t, session, loads...)
	d.waitForCircuits(5)
	contains(t, d.logged.String(), "cannot write to "+entry, "cellshift move")
	must(t, os.Chmod(entry, 0o700))
	send(t, session, loads...)
	d.waitForCircuits(10)

	// The shard can't take its final name, which the next start gives it.
	must(t, os.Chmod(entry, 0o500))
	if err := d.end(); err == nil || !strings.Contains(err.Error(), "keeps its traces") {
		t.Errorf("stopping gave %v", err)
	}
	if s := d.Stats(); s.Published != 10 || s.EntryLost != 5 || s.Shifted != 5 {
		t.Errorf("got %+v", s)
	}
	contains(t, refusal(t, cfg), "shards.entry_dir", "give the directory to the daemon's user")
	must(t, os.Chmod(entry, 0o700))
	must(t, start(t, cfg).end())
	if finished, _ := filepath.Glob(entry + "/*" + shard.Ext); len(finished) != 1 || len(stored(t, entry)) != 5 {
		t.Errorf("got the shards %v", finished)
	}
}

func TestTorsFilesOutOfReach(t *testing.T) {
	if !confined(t) {
		return
	}
	above := filepath.Join(t.TempDir(), "lib")
	cookie := filepath.Join(above, "tor", "cookie")
	must(t, os.MkdirAll(filepath.Dir(cookie), 0o700))
	tor := torctltest.Start(t, torctltest.Options{CookieFile: cookie})
	for path, expected := range map[string]string{
		cookie:      "CookieAuthFileGroupReadable 1",
		above:       `may not enter the folder "` + above + `"`,
		tor.Address: "ControlSocketsGroupWritable 1",
	} {
		must(t, os.Chmod(path, 0))
		contains(t, refusal(t, testConfig(t, tor.Address)), expected, "add this user to")
		must(t, os.Chmod(path, 0o700))
	}
}

// mountDisk mounts a tmpfs at path in a confined test, and returns path.
func mountDisk(t *testing.T, path, options string) string {
	must(t, unix.Mount("tmpfs", path, "tmpfs", 0, options))
	t.Cleanup(func() { _ = unix.Unmount(path, unix.MNT_DETACH) })
	return path
}

// mountSmallDisk puts the shards of a confined test on 1 MiB, and returns its mount point.
func mountSmallDisk(t *testing.T, cfg config.Config) string {
	return mountDisk(t, filepath.Dir(cfg.Shards.ExitDir), "size=1m")
}

func TestALossOnAFullDiskOutlastsARestartAndFailsDoctor(t *testing.T) {
	if !confined(t) {
		return
	}
	for options, ballastSize := range map[string]int{"size=1m": 64 << 10, "size=64m,nr_inodes=32": 0} {
		tor := torctltest.Start(t, torctltest.Options{})
		cfg := testConfig(t, tor.Address)
		disk := mountDisk(t, filepath.Dir(cfg.Shards.ExitDir), options)
		d := start(t, cfg)
		must(t, os.Mkdir(disk+"/ballast", 0o700))
		for i := 0; os.WriteFile(fmt.Sprint(disk, "/ballast/", i), make([]byte, ballastSize), 0o600) == nil; i++ {
			continue
		}
		report := waitForReport(t, cfg, func(r status.Report) bool { return strings.Contains(fmt.Sprint(r.Problems), "is full") })
		diagnose(t, cfg).fails(t, "disk", "free some space")
		send(t, tor.Subscriber(), tracetest.Loads(1, 50, tracetest.PageLength)...)
		d.waitForCircuits(50)
		must(t, d.end())

		d = start(t, cfg)
		must(t, os.RemoveAll(disk+"/ballast"))
		waitForReport(t, cfg, func(r status.Report) bool { return r.Recording })
		diagnosed := diagnose(t, cfg)
		diagnosed.fails(t, "loss", "--acknowledge")
		if contains(t, diagnosed.finding("loss"), "could not be written (50,"); report.Recording {
			t.Errorf("%s: a full disk counts as recording", options)
		}
		must(t, d.end())
	}
}

func TestNothingIsWrittenUnderneathADiskThatIsUnmounted(t *testing.T) {
	if !confined(t) {
		return
	}
	for _, c := range []struct{ isSameFileSystem, hasDirsUnderneath bool }{{false, false}, {false, true}, {true, true}} {
		tor := torctltest.Start(t, torctltest.Options{})
		cfg, disk, loads := testConfig(t, tor.Address), t.TempDir(), tracetest.Loads(1, 20, tracetest.PageLength)
		cfg.Shards.RotateSize = 4 << 10
		mountPoint := filepath.Dir(cfg.Shards.ExitDir)
		if !c.isSameFileSystem {
			mountDisk(t, disk, "size=16m")
		}
		if c.hasDirsUnderneath {
			must(t, errors.Join(os.Mkdir(cfg.Shards.ExitDir, 0o700), os.Mkdir(cfg.Shards.EntryDir, 0o700)))
		}
		underneath := listing(t, mountPoint)
		must(t, unix.Mount(disk, mountPoint, "", unix.MS_BIND, ""))
		d, session := start(t, cfg), tor.Subscriber()
		send(t, session, loads[0])
		d.waitForCircuits(1)

		must(t, unix.Unmount(mountPoint, unix.MNT_DETACH))
		for i := range loads {
			send(t, session, loads[i])
			d.waitForCircuits(2 + i)
		}
		waitForReport(t, cfg, func(r status.Report) bool {
			return strings.Contains(fmt.Sprint(r.Problems), "no longer on the file system")
		})
		diagnose(t, cfg).fails(t, "daemon", "its log")
		if after := listing(t, mountPoint); !slices.Equal(after, underneath) {
			t.Errorf("%+v: the disk underneath holds %v", c, after)
		}

		must(t, unix.Mount(disk, mountPoint, "", unix.MS_BIND, ""))
		waitForReport(t, cfg, func(r status.Report) bool { return r.Healthy })
		if s := d.stop(); s.Published != 21 {
			t.Errorf("%+v: got %+v", c, s)
		}
		must(t, unix.Unmount(mountPoint, unix.MNT_DETACH))
	}
}

func TestAReadOnlyRemountIsSurvived(t *testing.T) {
	if !confined(t) {
		return
	}
	tor := torctltest.Start(t, torctltest.Options{})
	cfg, loads := testConfig(t, tor.Address), tracetest.Loads(1, 5, tracetest.PageLength)
	cfg.Monitor.LossAlert = 0
	disk := mountSmallDisk(t, cfg)
	d, session := start(t, cfg), tor.Subscriber()
	waitUntil(t, "the remount", func() bool { return unix.Mount("", disk, "", unix.MS_REMOUNT|unix.MS_RDONLY, "") == nil })
	send(t, session, loads...)
	waitForReport(t, cfg, func(r status.Report) bool { return !r.Recording && countLoss(r, "write_failed") == 5 })
	must(t, unix.Mount("", disk, "", unix.MS_REMOUNT, ""))
	send(t, session, loads...)
	waitForReport(t, cfg, func(r status.Report) bool { return r.Healthy && r.TracesLastHour == 5 })
	d.stop()
}

func TestAHoleFromAPowerCutCostsOnlyWhatFollowsItAndIsALoss(t *testing.T) {
	t.Parallel()
	cfg, loads := testConfig(t, torctltest.Start(t, torctltest.Options{}).Address), tracetest.Loads(1, 30, tracetest.PageLength)
	content := shard.AppendBlocks(nil, loads[:10])
	syncedSize := len(content)
	for i := 10; i < len(loads); i++ {
		content = shard.AppendBlocks(content, loads[i:i+1])
	}
	clear(content[syncedSize:][:4096])
	must(t, os.MkdirAll(cfg.Shards.ExitDir, 0o700))
	must(t, os.WriteFile(cfg.Shards.ExitDir+"/20270101T000000.000Z-aaaaaaaa"+shard.OpenExt, content, 0o600))
	start(t, cfg)
	waitForReport(t, cfg, func(r status.Report) bool { return r.Recording && countLoss(r, "damaged_shard") == 1 })
	diagnose(t, cfg).fails(t, "loss", "check the disk")
	if got := stored(t, cfg.Shards.ExitDir); !reflect.DeepEqual(got, loads[:10]) {
		t.Errorf("%d traces are recovered", len(got))
	}
}
