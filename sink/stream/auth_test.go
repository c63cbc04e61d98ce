package stream

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"

	"github.com/cellshift/cellshift/internal/setup"
	"github.com/cellshift/cellshift/internal/streamtest"
	"github.com/cellshift/cellshift/internal/tracetest"
)

// assertLogins checks that good lets traces through, and that each of bad gives its
// message and keeps the secret, which is hunter2, to itself.
func assertLogins(t *testing.T, to Address, good Auth, bad map[string]Auth) {
	t.Helper()
	loads := tracetest.Loads(1, 3, tracetest.PageLength)
	for expected, auth := range bad {
		to.Auth = auth
		_, reading := NewReader(t.Context(), to, ReadOptions{})
		for _, err := range []error{Check(t.Context(), to, Capacity{}), publish(t.Context(), to, "s", Record, loads), reading} {
			assertErrorContains(t, err, expected)
			if !setup.Is(err) || strings.Contains(err.Error(), "hunter") {
				t.Errorf("got %v", err)
			}
		}
	}
	to.Auth = good
	must(t, publish(t.Context(), to, "s", Record, loads))
	assertTraces(t, to, loads)
}

func TestToken(t *testing.T) {
	onEachRelease(t, func(t *testing.T, server *streamtest.Server) {
		assertLogins(t, getAddress(server, "S"), Auth{TokenFile: writeFile(t, "\ufeffhunter2\r\n")}, map[string]Auth{
			"refused the credentials":  {TokenFile: writeFile(t, "hunter3")},
			"token_file":               {},
			"token file: no such file": {TokenFile: "hunter2"},
			"is empty":                 {TokenFile: writeFile(t, "\n")},
		})
	}, "authorization { token: hunter2 }")
}

func TestPasswordAndTheDocumentedPermissions(t *testing.T) {
	onEachRelease(t, func(t *testing.T, server *streamtest.Server) {
		password := writeFile(t, "hunter2\n")
		assertLogins(t, getAddress(server, "S"), Auth{User: "relay", PasswordFile: password}, map[string]Auth{
			"refused the credentials":    {User: "relay", PasswordFile: writeFile(t, "hunter3")},
			"let this NATS user publish": {User: "mute", PasswordFile: password},
		})
	}, `authorization { users: [
		{user: relay, password: hunter2, permissions: {publish: ["cellshift.>", "$JS.API.>", "$JS.ACK.>"], subscribe: "_INBOX.>"}}
		{user: mute, password: hunter2, permissions: {publish: "other"}}
	]}`)
}

func TestCredentialsFile(t *testing.T) {
	t.Parallel()
	pair := func(createKey func() (nkeys.KeyPair, error)) (nkeys.KeyPair, string) {
		keys, err := createKey()
		must(t, err)
		public, err := keys.PublicKey()
		must(t, err)
		return keys, public
	}
	sign := func(claims jwt.Claims, by nkeys.KeyPair) string {
		token, err := claims.Encode(by)
		must(t, err)
		return token
	}
	creds := func(account nkeys.KeyPair) string {
		user, id := pair(nkeys.CreateUser)
		seed, err := user.Seed()
		must(t, err)
		text, err := jwt.FormatUserConfig(sign(jwt.NewUserClaims(id), account), seed)
		must(t, err)
		return writeFile(t, strings.ReplaceAll(string(text), "\n", "\r\n"))
	}
	operator, operatorID := pair(nkeys.CreateOperator)
	account, accountID := pair(nkeys.CreateAccount)
	stranger, systemID := pair(nkeys.CreateAccount)
	claims := jwt.NewAccountClaims(accountID)
	claims.Limits.JetStreamLimits = jwt.JetStreamLimits{DiskStorage: -1, Streams: -1, Consumer: -1}
	operatorFile := writeFile(t, sign(jwt.NewOperatorClaims(operatorID), operator))
	accountJWT, systemJWT := sign(claims, operator), sign(jwt.NewAccountClaims(systemID), operator)
	config := fmt.Sprintf("operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload: {%s: %q, %s: %q}",
		operatorFile, systemID, accountID, accountJWT, systemID, systemJWT)
	server := streamtest.Start(t, streamtest.Current, config)
	unknown, _ := pair(nkeys.CreateAccount)
	assertLogins(t, getAddress(server, "S"), Auth{CredsFile: creds(account)}, map[string]Auth{
		"refused the credentials": {CredsFile: creds(unknown)},
		"JetStream":               {CredsFile: creds(stranger)},
		"NKEY SEED":               {CredsFile: writeFile(t, "hunter2")},
	})
}

func TestMutualTLS(t *testing.T) {
	t.Parallel()
	server := streamtest.Start(t, streamtest.Current)
	to := getAddress(server, "S")
	insisting, err := ParseURL(strings.Replace(server.URL, "nats", "tls", 1) + "/S")
	must(t, err)
	assertErrorContains(t, Check(t.Context(), insisting, Capacity{}), "has TLS on")

	cert, key := server.WriteCertificate()
	other, _ := server.WriteCertificate()
	server.Restart(fmt.Sprintf("tls { cert_file: %q, key_file: %q, ca_file: %[1]q, verify: true }", cert, key))
	assertLogins(t, to, Auth{CAFile: cert, CertFile: cert, KeyFile: key}, map[string]Auth{
		"TLS with the NATS server failed": {CAFile: other, CertFile: cert, KeyFile: key},
		"no PEM certificate":              {CAFile: writeFile(t, "hunter2")},
		"certificate or key":              {CAFile: cert, CertFile: other, KeyFile: key},
	})
}
