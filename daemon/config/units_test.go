package config

import (
	"strings"
	"testing"
	"time"
)

func TestRetentionIsNeverMinutesByMistake(t *testing.T) {
	const nats = "[nats]\nurl = 'nats://127.0.0.1'\n"
	for _, value := range []string{"6m", "1M", "3 m"} {
		_, err := load(t, t.TempDir(), nats+"keep_for = '"+value+"'")
		if err == nil {
			t.Fatalf("%q is accepted", value)
		}
		if !strings.Contains(err.Error(), "nats.keep_for") || !strings.Contains(err.Error(), "months or minutes") {
			t.Errorf("got %v", err)
		}
	}
	cfg, err := load(t, t.TempDir(), nats+"keep_for = '0h6m'\nmax_bytes = '2TiB'")
	if err != nil || cfg.NATS.KeepFor != Retention(6*time.Minute) || cfg.NATS.MaxBytes != 2<<40 {
		t.Errorf("got %+v, %v", cfg.NATS, err)
	}
}
