package torlab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	orPort       = 9001 // the one that relays advertise
	hiddenORPort = 9002 // where a relay listens behind its delay proxy
	dirPort      = 9030
)

const commonTorrc = `TestingTorNetwork 1
TestingEnableCellStatsEvent 0
TestingEnableConnBwEvent 0
UseDefaultFallbackDirs 0
CookieAuthentication 1
Log notice stdout
LogTimeGranularity 1
ShutdownWaitLength 0
DisableDebuggerAttachment 0
ConnLimit 256
NumCPUs 1
GeoIPFile ""
GeoIPv6File ""
PathsNeededToBuildCircuits 0.25
LearnCircuitBuildTimeout 0
CircuitBuildTimeout 60
VanguardsLiteEnabled 0
`

// stockTorrc only lets a client use relays and hosts that have private addresses.
const stockTorrc = `ExtendAllowPrivateAddresses 1
ClientDNSRejectInternalAddresses 0
`

const relayTorrc = `SocksPort 0
AssumeReachable 1
AddressDisableIPv6 1
ContactInfo none
ServerDNSDetectHijacking 0
ServerDNSTestAddresses ""
RefuseUnknownExits 0
DoSCircuitCreationEnabled 0
DoSConnectionEnabled 0
DoSStreamCreationEnabled 0
__DisablePredictedCircuits 1
`

var torrcEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// Quote returns a path or other text as a torrc value.
func Quote(s string) string { return `"` + torrcEscaper.Replace(s) + `"` }

// unixPort quotes twice: tor reads the line first, and then the path in it.
func unixPort(path string) string { return Quote("unix:" + Quote(path)) }

func (node *Node) writeConfig() error {
	n := node.network
	var b strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&b, format+"\n", args...) }
	authority := n.Nodes(Authority)[0]
	line("DirAuthority %s orport=%d no-v2 v3ident=%s %s:%d %s",
		authority.Name, orPort, n.v3, authority.Addr, dirPort, authority.Fingerprint)
	line("DataDirectory %s", Quote(node.Dir))
	torrc := strings.Join(node.Torrc, "\n") + "\n"
	if node.Stock {
		line("%sControlSocket %s", stockTorrc, unixPort(node.ControlSocket))
		return node.writeTorrc(b.String(), strings.ReplaceAll(torrc, ExitFingerprint, strings.TrimPrefix(node.pinned(Exit), "$")))
	}
	b.WriteString(commonTorrc)
	line("ControlPort %s", unixPort(node.ControlSocket))
	line("OutboundBindAddress %s", node.Addr)

	if node.Role != Client {
		b.WriteString(relayTorrc)
		line("Nickname %s\nAddress %s", node.Name, node.Addr)
		line("ServerDNSResolvConfFile %s", Quote(n.resolvConf()))
		if n.config.Delays && node.Role != Authority {
			line("ORPort %s:%d NoListen\nORPort %[1]s:%[3]d NoAdvertise", node.Addr, orPort, hiddenORPort)
		} else {
			line("ORPort %s:%d", node.Addr, orPort)
		}
	}
	switch node.Role {
	case Authority:
		line("ExitRelay 0\nAuthoritativeDirectory 1\nV3AuthoritativeDirectory 1\nDirPort %s:%d", node.Addr, dirPort)
		line("V3AuthVotingInterval %d\nTestingV3AuthInitialVotingInterval %[1]d", votingInterval)
		line("TestingV3AuthVotingStartOffset %d", votingOffset(votingInterval/2))
		line("TestingDirAuthVoteGuard %s\nTestingDirAuthVoteGuardIsStrict 1", fingerprints(n.Nodes(Guard)))
		line("TestingDirAuthVoteExit %s\nTestingDirAuthVoteExitIsStrict 1", fingerprints(n.Nodes(Exit)))
		line("TestingDirAuthVoteHSDir %s", fingerprints(n.Nodes(Guard, Middle, Exit)))
		line("AuthDirTestReachability 0\nConsensusParams cc_alg=2 cfx_max_prebuilt_set=1 %s", strings.Join(n.config.Params, " "))
	case Guard, Middle:
		line("ExitRelay 0")
	case Exit:
		line("ExitRelay 1\nExitPolicy accept *:*")
	case Client:
		for _, name := range node.Path {
			if n.Node(name) == nil {
				return fmt.Errorf("the path of %s names %q, which is no node", node.Name, name)
			}
		}
		line("SocksPort %s", unixPort(node.SocksSocket))
		line("EntryNodes %s\nMiddleNodes %s\nExitNodes %s", node.pinned(Guard), node.pinned(Middle), node.pinned(Exit))
		if n.config.Conflux {
			line("ConfluxEnabled 1")
		} else {
			line("ConfluxEnabled 0\n__DisablePredictedCircuits 1")
		}
	default:
		return fmt.Errorf("%s has the unknown role %q", node.Name, node.Role)
	}
	return node.writeTorrc(b.String(), torrc)
}

func (node *Node) writeTorrc(defaults, torrc string) error {
	return errors.Join(os.WriteFile(node.DefaultsFile, []byte(defaults), 0o600), os.WriteFile(node.TorrcFile, []byte(torrc), 0o600))
}

// pinned lists the relays of one role that a client may use.
func (node *Node) pinned(role Role) string {
	all := node.network.Nodes(role)
	named := slices.DeleteFunc(slices.Clone(all), func(relay *Node) bool { return !slices.Contains(node.Path, relay.Name) })
	if len(named) == 0 {
		return fingerprints(all)
	}
	return fingerprints(named)
}

func fingerprints(nodes []*Node) string {
	list := make([]string, len(nodes))
	for i, node := range nodes {
		list[i] = "$" + node.Fingerprint
	}
	return strings.Join(list, ",")
}

func (n *Network) resolvConf() string { return filepath.Join(n.Namespace.Dir, "resolv.conf") }
