package stream

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/cellshift/cellshift/internal/setup"
	"github.com/cellshift/cellshift/internal/text"
)

// Auth holds the settings that give a client access to JetStream. Its files are
// read at each connection, so they can be replaced under a running process.
type Auth struct {
	CredsFile    string `toml:"creds_file"`
	NKeyFile     string `toml:"nkey_file"`
	TokenFile    string `toml:"token_file"`
	User         string `toml:"user"`
	PasswordFile string `toml:"password_file"`
	CAFile       string `toml:"ca_file"`
	CertFile     string `toml:"cert_file"`
	KeyFile      string `toml:"key_file"`
	TLSFirst     bool   `toml:"tls_first"`    // start TLS before the server's INFO
	Domain       string `toml:"domain"`       // the JetStream domain of the stream; empty for the server's own
	InboxPrefix  string `toml:"inbox_prefix"` // replaces _INBOX in reply subjects
}

const subjectToken = `[^\s\pC.*>]+`

var (
	validDomain      = regexp.MustCompile(`^(` + subjectToken + `)?$`)
	validInboxPrefix = regexp.MustCompile(`^(` + subjectToken + `(\.` + subjectToken + `)*)?$`)
)

// Check reports invalid or conflicting settings. It reads no file.
func (a Auth) Check() error {
	methods := slices.DeleteFunc([]string{a.CredsFile, a.NKeyFile, a.TokenFile, a.User}, func(s string) bool { return s == "" })
	switch {
	case len(methods) > 1:
		return errors.New("give only one of a credentials file, an NKey file, a token file and a user")
	case (a.User == "") != (a.PasswordFile == ""):
		return errors.New("a user and a password file go together")
	case (a.CertFile == "") != (a.KeyFile == ""):
		return errors.New("a certificate file and a key file go together")
	case !validDomain.MatchString(a.Domain):
		return fmt.Errorf("invalid JetStream domain %q; expected one word with no dot, * or >", a.Domain)
	case !validInboxPrefix.MatchString(a.InboxPrefix):
		return fmt.Errorf("invalid inbox prefix %q; expected a subject with no wildcard or final dot, such as _INBOX_relay1", a.InboxPrefix)
	}
	return nil
}

// newFileError omits the path, which may be the secret itself, given by mistake.
func newFileError(kind string, err error) error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	return setup.New(fmt.Sprintf("cannot read the NATS %s file: %v", kind, err), "name a file that holds it and that this user can read")
}

func readSecret(kind, path string) (string, error) {
	secret, err := text.ReadFile(path, text.SmallFile)
	if secret = strings.TrimSpace(secret); err == nil && secret == "" {
		err = errors.New("it is empty")
	}
	if err != nil {
		return "", newFileError(kind, err)
	}
	return secret, nil
}

func (a Auth) loadOptions() ([]nats.Option, error) {
	login, loginErr := a.loadLogin()
	secure, tlsErr := a.loadTLS()
	options := []nats.Option{login, secure} // nats.Connect skips a nil option
	if a.TLSFirst {
		options = append(options, nats.TLSHandshakeFirst())
	}
	return options, cmp.Or(loginErr, tlsErr)
}

func (a Auth) loadLogin() (nats.Option, error) {
	switch {
	case a.CredsFile != "":
		return loadUserKey("credentials", a.CredsFile)
	case a.NKeyFile != "":
		return loadUserKey("NKey", a.NKeyFile)
	case a.TokenFile != "":
		token, err := readSecret("token", a.TokenFile)
		return nats.Token(token), err
	case a.User != "":
		password, err := readSecret("password", a.PasswordFile)
		return nats.UserInfo(a.User, password), err
	}
	return nil, nil
}

// loadUserKey reads a user's NKey seed, and the JWT that precedes it in a .creds file.
func loadUserKey(kind, path string) (nats.Option, error) {
	secret, err := readSecret(kind, path)
	if err != nil {
		return nil, err
	}
	content := []byte(secret + "\n")
	if strings.Contains(secret, "USER JWT") && strings.Contains(secret, "NKEY SEED") {
		return nats.UserCredentialBytes(content), nil
	}
	key, err := nkeys.ParseDecoratedUserNKey(content)
	if err != nil {
		return nil, newFileError(kind, errors.New("it has no user's NKEY SEED, which is a line that starts with SU"))
	}
	publicKey, err := key.PublicKey()
	return nats.Nkey(publicKey, key.Sign), err
}

func (a Auth) loadTLS() (nats.Option, error) {
	if a.CAFile == "" && a.CertFile == "" {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if a.CAFile != "" {
		pem, err := readSecret("CA", a.CAFile)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(pem)) {
			return nil, newFileError("CA", errors.New("it holds no PEM certificate"))
		}
	}
	if a.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(a.CertFile, a.KeyFile)
		if err != nil {
			return nil, newFileError("certificate or key", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return nats.Secure(config), nil
}
