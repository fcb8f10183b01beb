package vault

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"refit/internal/lazy"
)

// Passwords gives those that may open Ansible Vault. It is called only once something needs one, and then for each such thing.
type Passwords func() ([]string, error)

var (
	vaultHeader = lazy.MustCompile(`\A\x{FEFF}?\s*\$ANSIBLE_VAULT;(\d[^;\s]*);([^;\s]*)(?:;([^\r\n]*))?`)

	errDamagedVault = errors.New("this Ansible Vault text is damaged; restore it, and check it with `ansible-vault view`")
)

// IsVault reports whether all of the text is under Ansible Vault.
func IsVault(text string) bool { return vaultHeader.MatchString(text) }

// OpenVault decrypts a whole file, or the text of a !vault value. As Ansible does, it tries every password, whatever the vault id.
func OpenVault(text string, passwords Passwords) (string, error) {
	header := vaultHeader.FindStringSubmatch(text)
	if header == nil {
		return "", errDamagedVault
	}
	if version, method := header[1], header[2]; version != "1.1" && version != "1.2" || method != "AES256" {
		return "", errors.New("refit reads the formats 1.1 and 1.2 of Ansible Vault, with AES256; run `ansible-vault rekey` on this")
	}
	salt, sum, sealed, ok := vaultParts(text[len(header[0]):])
	if !ok {
		return "", errDamagedVault
	}
	candidates, err := passwords()
	if err != nil {
		return "", err
	}
	for _, password := range candidates {
		const rounds, keySize = 10_000, 32
		keys, err := pbkdf2.Key(sha256.New, password, salt, rounds, 2*keySize+aes.BlockSize)
		if err != nil {
			return "", err
		}
		mac := hmac.New(sha256.New, keys[keySize:2*keySize])
		if mac.Write(sealed); hmac.Equal(mac.Sum(nil), sum) {
			return decipher(sealed, keys[:keySize], keys[2*keySize:])
		}
	}
	if id := strings.TrimSpace(header[3]); id != "" {
		return "", fmt.Errorf("no password given opens this, or it was altered; add --vault-id for its vault id, %q", id)
	}
	return "", errors.New("no password given opens this, or it was altered; name the right one with --vault-password-file")
}

// vaultParts reads the body, which is the hex of three lines of hex.
func vaultParts(body string) (salt, sum, sealed []byte, ok bool) {
	outer, err := hex.DecodeString(strings.Join(strings.Fields(body), ""))
	lines := strings.Split(string(outer), "\n")
	if err != nil || len(lines) != 3 {
		return nil, nil, nil, false
	}
	salt, saltErr := hex.DecodeString(lines[0])
	sum, sumErr := hex.DecodeString(lines[1])
	sealed, err = hex.DecodeString(lines[2])
	return salt, sum, sealed, errors.Join(saltErr, sumErr, err) == nil && len(sealed) > 0 && len(sealed)%aes.BlockSize == 0
}

func decipher(sealed, key, counter []byte) (string, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return "", err
	}
	plain := make([]byte, len(sealed))
	cipher.NewCTR(block, counter).XORKeyStream(plain, sealed)
	padding := int(plain[len(plain)-1])
	if padding == 0 || padding > aes.BlockSize {
		return "", errDamagedVault
	}
	return string(plain[:len(plain)-padding]), nil
}
