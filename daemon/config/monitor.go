package config

import (
	"fmt"
	"net/netip"
	"strings"
)

// MonitorConfig says where the metrics and the health check are served.
type MonitorConfig struct {
	Listen string `toml:"listen"` // HOST:PORT on loopback; empty for nowhere
	// LossAlert is how long a loss keeps the daemon unhealthy, unless it is acknowledged.
	LossAlert Duration `toml:"loss_alert"`
}

// ParseAddress returns where to listen, which is not valid if that is nowhere.
func (m MonitorConfig) ParseAddress() (netip.AddrPort, error) {
	if m.Listen == "" {
		return netip.AddrPort{}, nil
	}
	address, err := netip.ParseAddrPort(strings.Replace(strings.ToLower(m.Listen), "localhost:", "127.0.0.1:", 1))
	if err != nil || !address.Addr().IsLoopback() {
		return netip.AddrPort{}, fmt.Errorf(
			`%q is not HOST:PORT on loopback, such as "127.0.0.1:9743"; a relay's counts are not for the public`, m.Listen)
	}
	return address, nil
}

func (m MonitorConfig) check() error {
	_, err := m.ParseAddress()
	return err
}
