package crawl

import (
	"regexp"
	"strings"

	"github.com/cellshift/cellshift/internal/list"
	"github.com/cellshift/cellshift/lab/internal/socks"
)

const (
	// torBrowserItself is Tor Browser's user name for requests that belong to no page.
	torBrowserItself = "--unknown--"

	// extendedUser starts a user name that only says how to read the password.
	// See "Tor's extensions to the SOCKS protocol".
	extendedUser = "<torS0X>"
)

// Tor Browser's user name is the first-party domain and the number of the tab's
// container. Its password is a nonce for each.
var (
	torBrowserUser     = regexp.MustCompile(`^(.+):\d+$`)
	torBrowserPassword = regexp.MustCompile(`^(?:[0-9a-f]{32}){1,2}$`)
)

// decodeCredentials returns the plain credentials that extended ones stand for. Their password
// is read as USER:PASSWORD. One without a colon is only a nonce, and names no load.
func decodeCredentials(credentials socks.Credentials) socks.Credentials {
	if !strings.HasPrefix(credentials.User, extendedUser) {
		return credentials
	}
	colon := strings.LastIndexByte(credentials.Password, ':')
	if colon < 0 {
		return socks.Credentials{}
	}
	return socks.Credentials{User: credentials.Password[:colon], Password: credentials.Password[colon+1:]}
}

// parseLabel normalizes a label as a list does, so that one site or keyword is one class
// whichever client loaded it.
func parseLabel(credentials socks.Credentials) string {
	credentials = decodeCredentials(credentials)
	name := credentials.User
	if isTorBrowser(credentials) {
		name = torBrowserUser.FindStringSubmatch(name)[1]
	}
	return list.Plain(name)
}

func isTorBrowser(credentials socks.Credentials) bool {
	return torBrowserPassword.MatchString(credentials.Password) && torBrowserUser.MatchString(credentials.User)
}
