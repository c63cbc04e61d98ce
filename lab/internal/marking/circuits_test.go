package marking

import (
	"strings"
	"testing"
)

func FuzzCircuit(f *testing.F) {
	const line = `4 BUILT $AA~guard,$BB~middle,$CC~exit PURPOSE=CONFLUX_LINKED SOCKS_USERNAME="me" CONFLUX_ID=0F` + "\r\n"
	got, _ := parseCircuit(line)
	if got.id != "4" || !got.built || !got.isConflux() || got.user != "me" || got.set != "0F" || !got.endsAt("CC") || got.endsAt("BB") {
		f.Errorf("got %+v", got)
	}
	f.Add(line)
	f.Fuzz(func(t *testing.T, line string) {
		circ, ok := parseCircuit(line)
		if ok && (circ.id == "" || strings.ContainsAny(circ.id+circ.path, " \r\n")) {
			t.Errorf("%+v would break a command", circ)
		}
	})
}
