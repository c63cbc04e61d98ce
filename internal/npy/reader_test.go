package npy

import (
	"bytes"
	"slices"
	"testing"
)

func TestHalvesAndEitherByteOrder(t *testing.T) {
	for _, c := range []struct {
		descr, items string
		want         []string
	}{
		{"<f2", "\x00\xbe\xff\x7b\x01\x00", []string{"-1.5", "65504", "0.00000005960464477539063"}},
		{">f2", "\xbe\x00\x7c\x00", []string{"-1.5", "+Inf"}},
		{">f4", "\xbf\xc0\x00\x00", []string{"-1.5"}},
		{">f8", "\xbf\xf8\x00\x00\x00\x00\x00\x00", []string{"-1.5"}},
		{">i2", "\xff\xfe\x01\x00", []string{"-2", "256"}},
		{">U2", "\x00\x00\x00a\x00\x00\x00\xe9", []string{"aé"}},
		{">S2", "ab", []string{"ab"}},
	} {
		file := bytes.Replace(Header(Float32, int64(len(c.want))), []byte("<f4"), []byte(c.descr), 1)
		a, err := OpenArray("a", bytes.NewReader(append(file, c.items...)))
		if err != nil {
			t.Fatalf("%s: %v", c.descr, err)
		}
		rows, err := a.Read(nil, len(c.want))
		var got []string
		for item := range slices.Chunk(rows, a.Size) {
			got = append(got, a.Text(item))
		}
		if err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q and %v, want %q", c.descr, got, err, c.want)
		}
	}
}
