package config

import (
	"fmt"
	"slices"
	"testing"

	"filippo.io/age"
)

func getPaths(c Config) defaultPaths {
	return defaultPaths{c.Shards.ExitDir, c.Shards.EntryDir, c.NATS.ExitStream, c.NATS.EntryStream}
}

func TestAStudyHasItsOwnDefaults(t *testing.T) {
	key, err := age.GenerateX25519Identity()
	must(t, err)
	text := fmt.Sprintf("[tor]\nmode = 'Study'\n[study]\nreview = 'r'\nstart = 2027-01-01\nend = 2027-02-01\npublic_key = %q\n",
		key.Recipient())
	for more, expected := range map[string]defaultPaths{
		"": {"/var/lib/cellshift/study-exit", "/var/lib/cellshift/study-entry", "STUDY_EXIT", "STUDY_ENTRY"},
		"[Shards]\nExit_Dir = '/srv/a'\n[nats]\nexit_stream = 'EXIT'\nentry_stream = ''": {
			"/srv/a", "/var/lib/cellshift/study-entry", "EXIT", "",
		},
	} {
		if cfg, err := load(t, t.TempDir(), text+more); err != nil || getPaths(cfg) != expected {
			t.Errorf("%q gave %+v, %v", more, getPaths(cfg), err)
		}
	}
}

// The first release sealed a batch on 2027-01-02, in the directories of unencrypted traces.
func TestOnlyAStudyThatBeganInTheOtherDefaultsStaysThere(t *testing.T) {
	const root = "../testdata/16f2061"
	for start, expectedMode := range map[Date]string{"2027-01-01": Consent, "2027-03-01": Study} {
		cfg := Default()
		cfg.Tor.Mode, cfg.Study.Start, cfg.NATS.URL = Study, start, "nats://127.0.0.1"
		cfg.Shards.ExitDir, cfg.Shards.EntryDir = root+"/exit", root+"/entry"
		cfg.applyStudyDefaults(nil, root)
		if getPaths(cfg) != getDefaultPaths(root, expectedMode) {
			t.Errorf("a study from %s gets %+v", start, getPaths(cfg))
		}
		previous := cfg.PreviousModeDirs(root)
		if slices.Equal(previous, []string{root + "/exit", root + "/entry"}) != (expectedMode == Study) {
			t.Errorf("a study from %s also publishes %v", start, previous)
		}
	}
}
