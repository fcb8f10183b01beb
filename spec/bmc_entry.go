package spec

import (
	"encoding/hex"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"refit/internal/lazy"
	"refit/internal/suggest"
)

// No message here quotes what was written, as a slip can put a password anywhere in the entry.

type bmcEntry struct {
	URL         at[bmcAddress]  `yaml:"url,required"`
	Username    loginText       `yaml:"username,required"`
	Password    loginText       `yaml:"password,required"`
	Fingerprint at[fingerprint] `yaml:"fingerprint"`
	Insecure    at[bool]        `yaml:"insecure"`
	CipherSuite at[int]         `yaml:"cipher_suite"`
}

// refusal allows for the rest of a password, which YAML takes for a key after a comma.
func (*bmcEntry) refusal(key string) string {
	known := []string{"url", "username", "password", "fingerprint", "insecure", "cipher_suite"}
	return "bmc has an unknown key; " + suggest.Hint(key, known, "its keys are "+strings.Join(known, ", ")+", and a password with a comma needs quotes")
}

func (e bmcEntry) bmc(r *report) BMC {
	switch scheme := e.URL.Value.scheme; {
	case scheme == ipmi && e.Fingerprint.Valid:
		r.fail(e.Fingerprint.Pos, "IPMI has no certificate; remove fingerprint, or use a redfish:// url")
	case scheme == ipmi && e.Insecure.Value:
		r.fail(e.Insecure.Pos, "IPMI has no certificate; remove insecure, or use a redfish:// url")
	case scheme == redfish && e.CipherSuite.Valid:
		r.fail(e.CipherSuite.Pos, "cipher_suite is IPMI's; remove it, or use an ipmi:// url")
	case e.Fingerprint.Valid && e.Insecure.Value:
		r.fail(e.Insecure.Pos, "fingerprint checks the certificate, and insecure waives that; keep one")
	case e.CipherSuite.Valid && e.CipherSuite.Value != 17 && e.CipherSuite.Value != 3:
		r.fail(e.CipherSuite.Pos, "cipher_suite is one that signs with SHA and encrypts with AES; write 17 or 3, or remove it to let refit choose")
	}
	return BMC{
		URL: e.URL.Value.url, Username: string(e.Username), Password: string(e.Password),
		Fingerprint: string(e.Fingerprint.Value), Insecure: e.Insecure.Value, CipherSuite: e.CipherSuite.Value,
	}
}

// loginText is a username or a password. It may be a secret.
type loginText string

// plainVariable is a template that can be quoted, as it holds only a name.
var plainVariable = lazy.MustCompile(`^\{\{ *[A-Za-z_][\w.]* *\}\}$`)

func (v *loginText) decodeFrom(d *decoder, layers []node) {
	written, before := layers[len(layers)-1], len(d.problems)
	n := d.expand(written)
	for i, problem := range d.problems[before:] {
		if written.isTemplate() && !plainVariable.MatchString(written.Value) && !problem.Discreet {
			d.problems[before+i] = &Problem{Pos: written.pos(), Message: "this fails as a template, and the cause is not shown as it may quote a password; " +
				"check its variables, or put !raw before it if it is meant literally"}
		}
	}
	switch {
	case len(d.problems) > before:
	case n.isNull():
		d.fail(n.pos(), "this has no value; write one, in quotes if it starts with a mark such as # or &")
	case mayBeRespelt(n):
		d.problems = append(d.problems, &Problem{Pos: n.pos(), Discreet: true,
			Message: "this must be text, but its template gives a number or a boolean, which may not be how it was written; put quotes around the variable's value"})
	case d.isScalar(n, "a username or password"):
		*v = loginText(n.Value)
	}
}

const (
	ipmi    = "ipmi"
	redfish = "redfish"
)

// bmcAddress is a BMC's URL, with the parts that tell whether two are the same.
type bmcAddress struct {
	url, scheme string
	// controller is the host, with the port unless that is the scheme's own. One BMC often speaks both protocols.
	controller string
	// system is in lower case. It is empty where the URL stands for the controller's only one.
	system string
}

var hostNames = lazy.MustCompile(`^([a-z0-9_-]+\.)*[a-z0-9_-]*[a-z][a-z0-9_-]*$`)

func (v *bmcAddress) UnmarshalText(text []byte) error {
	written := strings.TrimSpace(string(text))
	if strings.Contains(written, "@") {
		return errors.New("a login in the URL would be shown wherever the URL is; move it to username and password")
	}
	malformed := errors.New("this is no BMC's address; write ipmi://HOST or redfish://HOST, with :PORT if it needs one, and an IPv6 address in brackets")
	u, err := url.Parse(written)
	if err != nil || u.Scheme != ipmi && u.Scheme != redfish || strings.ContainsAny(written, "?#") {
		return malformed
	}
	host := strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
	if address, err := netip.ParseAddr(u.Hostname()); err == nil && address.Is6() == strings.HasPrefix(u.Host, "[") {
		host = address.Unmap().String()
	} else if !hostNames.MatchString(host) {
		return malformed
	}
	var port portNumber
	if u.Port() != "" && port.UnmarshalText([]byte(u.Port())) != nil {
		return malformed
	}
	*v = bmcAddress{scheme: u.Scheme, controller: host}
	if port != 0 && port != map[string]portNumber{ipmi: 623, redfish: 443}[u.Scheme] {
		v.controller = net.JoinHostPort(host, strconv.Itoa(int(port)))
	}
	system := strings.ToLower(path.Clean("/" + u.Path))
	if u.Scheme == ipmi && system != "/" {
		return errors.New("an IPMI address has no path; write ipmi://HOST or ipmi://HOST:PORT")
	}
	if !slices.Contains([]string{"/", "/redfish", "/redfish/v1", "/redfish/v1/systems"}, system) {
		v.system = system
	} else {
		u.Path, u.RawPath = "", ""
	}
	v.url = strings.TrimRight(u.String(), "/")
	return nil
}

// fingerprint is a certificate's SHA-256 in lower-case hex.
type fingerprint string

// UnmarshalText also takes the whole line that openssl prints.
func (v *fingerprint) UnmarshalText(text []byte) error {
	digits := strings.ToLower(strings.TrimSpace(string(text)))
	digits = strings.TrimPrefix(strings.TrimPrefix(digits, "sha256 fingerprint="), "sha256:")
	sum, err := hex.DecodeString(strings.NewReplacer(":", "", " ", "").Replace(digits))
	if err != nil || len(sum) != 32 {
		return errors.New("this is no SHA-256; write what `openssl x509 -noout -fingerprint -sha256` prints for the BMC's certificate")
	}
	*v = fingerprint(hex.EncodeToString(sum))
	return nil
}
