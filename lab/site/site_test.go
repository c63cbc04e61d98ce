package site

import (
	"context"
	"math"
	"math/rand/v2"
	"net"
	"strings"
	"sync/atomic"
	"testing"
)

func load(t *testing.T, siteSeed, visitSeed uint64, host string) (s *Site, size int64, dials int32, err error) {
	t.Helper()
	if s, err = Varied.New("a.test", rand.New(rand.NewPCG(siteSeed, 0))); err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer s.Serve(listener, rand.New(rand.NewPCG(visitSeed, 1)))()
	var count atomic.Int32
	size, err = s.Load(t.Context(), func(ctx context.Context, network, _ string) (net.Conn, error) {
		count.Add(1)
		return new(net.Dialer).DialContext(ctx, network, listener.Addr().String())
	}, host)
	return s, size, count.Load(), err
}

func TestLoadFetchesTheWholeSite(t *testing.T) {
	for seed := range uint64(6) {
		s, size, dials, err := load(t, seed, seed, "www.a.test")
		var expected float64
		for _, o := range s.objects {
			expected += o.bytes
		}
		if err != nil || math.Abs(float64(size)/expected-1) > 2*Varied.variation || dials < 2 || dials > connections {
			t.Errorf("seed %d: %d bytes of about %.0f on %d connections, error %v", seed, size, expected, dials, err)
		}
	}
}

func TestSeedsDecideTheSizes(t *testing.T) {
	_, first, _, _ := load(t, 1, 1, "www.a.test")
	_, again, _, _ := load(t, 1, 1, "www.a.test")
	_, other, _, _ := load(t, 1, 2, "www.a.test")
	if first != again || first == other {
		t.Errorf("the same visit gave %d and %d bytes, and another %d", first, again, other)
	}
}

func TestLoadChecksTheCertificate(t *testing.T) {
	if _, _, _, err := load(t, 1, 1, "www.b.test"); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("got %v", err)
	}
}
