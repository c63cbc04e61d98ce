package doctor

import "testing"

func TestDoctorFailsUnlessTheUnitStaysUp(t *testing.T) {
	look := func(state, sub, restarts string) *unit {
		return parseUnit("cellshift", "LoadState=loaded\nUser=nobody\nActiveState="+state+"\nSubState="+sub+"\nNRestarts="+restarts+"\n")
	}
	for name, c := range map[string]struct {
		first, later *unit
		fix          string
	}{
		"stopped":             {look("inactive", "dead", "0"), look("inactive", "dead", "0"), "enable --now"},
		"failed":              {look("failed", "failed", "0"), look("failed", "failed", "0"), "enable --now"},
		"caught while up":     {look("active", "running", "3"), look("active", "running", "5"), "fix its error"},
		"caught while down":   {look("activating", "auto-restart", "3"), look("deactivating", "stop-post", "4"), "fix its error"},
		"back from one crash": {look("activating", "auto-restart", "0"), look("active", "running", "1"), ""},
		"mended":              {look("active", "running", "7"), look("active", "running", "7"), ""},
	} {
		t.Run(name, func(t *testing.T) {
			var d doctor
			d.compareServiceStates(c.first, c.later)
			if c.fix != "" {
				d.fails(t, "service", c.fix)
			} else if d.Failures > 0 {
				t.Error(d.Checks)
			}
		})
	}
}
