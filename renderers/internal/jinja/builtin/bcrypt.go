package builtin

import (
	"crypto/sha256"
	"encoding/base64"
	"strings"
	"sync"

	"golang.org/x/crypto/blowfish" //nolint:staticcheck // the bcrypt package takes no salt

	"refit/internal/budget"
	"refit/internal/secret"
	"refit/renderers/internal/jinja/py"
)

const (
	bcryptRounds   = 1 << 12
	bcryptLongest  = 72
	bcryptSteps    = 600_000
	bcryptRemember = 1000
)

var bcryptBase64 = base64.NewEncoding("./ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789").WithPadding(base64.NoPadding)

// bcryptHash is Kolla's, which derives bcrypt's salt from any text.
func bcryptHash(c *call) value {
	if !c.flag("salt") {
		panic(c.errorf("without a salt its result changes from run to run, which would restart the workload every time; pass salt="))
	}
	c.Pay(budget.TemplateStep, bcryptSteps)
	password, saltText := c.self(), c.text("salt", "")
	saltDigest := sha256.Sum256([]byte(saltText))
	salt := saltDigest[:16]
	id := sha256.Sum256(append(saltDigest[:], password...))
	var hash []byte
	switch {
	case secret.IsSubstitute(password) || secret.IsSubstitute(saltText):
		hash = id[:] // no workload is given this, so it need not cost a quarter of a second
	case len(password) > bcryptLongest || strings.Contains(password, "\x00"):
		panic(py.Disputed("bcrypt_hash of over 72 bytes, or of a zero byte,", "choose another password"))
	default:
		hash = bcryptResults.get(id, func() []byte { return bcrypt(password, salt) })
	}
	return py.Bytes("$2b$12$" + bcryptBase64.EncodeToString(salt) + bcryptBase64.EncodeToString(hash[:23]))
}

func bcrypt(password string, salt []byte) []byte {
	key := append([]byte(password), 0)
	cipher, _ := blowfish.NewSaltedCipher(key, salt) // it fails only for an empty key
	for range bcryptRounds {
		blowfish.ExpandKey(key, cipher)
		blowfish.ExpandKey(salt, cipher)
	}
	text := []byte("OrpheanBeholderScryDoubt")
	for at := 0; at < len(text); at += blowfish.BlockSize {
		for range 64 {
			cipher.Encrypt(text[at:], text[at:])
		}
	}
	return text
}

// bcryptResults outlives a render, as the agent renders again after every edit.
var bcryptResults hashCache

type hashCache struct {
	mu     sync.Mutex
	hashes map[[sha256.Size]byte]func() []byte
}

func (h *hashCache) get(id [sha256.Size]byte, compute func() []byte) []byte {
	h.mu.Lock()
	once := h.hashes[id]
	if once == nil {
		if h.hashes == nil || len(h.hashes) >= bcryptRemember {
			h.hashes = map[[sha256.Size]byte]func() []byte{}
		}
		once = sync.OnceValue(compute)
		h.hashes[id] = once
	}
	h.mu.Unlock()
	return once()
}
