package torlab

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha1"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// keyBits is what Tor requires of a relay's identity. It also makes the
// authority's throwaway keys in milliseconds, where tor-gencert takes seconds.
const keyBits = 1024

// writeKey makes a key and returns it with the digest that identifies it.
func writeKey(path string) (*rsa.PrivateKey, []byte, error) {
	key, err := rsa.GenerateKey(rand.Reader, keyBits)
	if err != nil {
		return nil, nil, err
	}
	text := armor("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key))
	return key, digest(x509.MarshalPKCS1PublicKey(&key.PublicKey)), os.WriteFile(path, []byte(text), 0o600)
}

func writeRelayKey(dir string) (fingerprint string, err error) {
	_, id, err := writeKey(filepath.Join(dir, "secret_id_key"))
	return fmt.Sprintf("%X", id), err
}

// writeAuthorityKeys writes a version 3 directory key certificate and its keys.
func writeAuthorityKeys(dir string) (fingerprint string, err error) {
	identity, id, err := writeKey(filepath.Join(dir, "authority_identity_key"))
	if err != nil {
		return "", err
	}
	signing, _, err := writeKey(filepath.Join(dir, "authority_signing_key"))
	if err != nil {
		return "", err
	}
	now := time.Now().UTC()
	cross, crossErr := rsa.SignPKCS1v15(nil, signing, 0, id)
	cert := fmt.Sprintf("dir-key-certificate-version 3\nfingerprint %X\ndir-key-published %s\ndir-key-expires %s\n"+
		"dir-identity-key\n%sdir-signing-key\n%sdir-key-crosscert\n%sdir-key-certification\n",
		id, now.Format(time.DateTime), now.AddDate(1, 0, 0).Format(time.DateTime),
		armor("RSA PUBLIC KEY", x509.MarshalPKCS1PublicKey(&identity.PublicKey)),
		armor("RSA PUBLIC KEY", x509.MarshalPKCS1PublicKey(&signing.PublicKey)),
		armor("ID SIGNATURE", cross))
	signature, err := rsa.SignPKCS1v15(nil, identity, 0, digest([]byte(cert)))
	if err := errors.Join(crossErr, err); err != nil {
		return "", err
	}
	cert += armor("SIGNATURE", signature)
	return fmt.Sprintf("%X", id), os.WriteFile(filepath.Join(dir, "authority_certificate"), []byte(cert), 0o600)
}

func armor(kind string, data []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data}))
}

func digest(data []byte) []byte {
	sum := sha1.Sum(data)
	return sum[:]
}
