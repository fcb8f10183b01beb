package bmc

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"refit/spec"
)

// The mock's paths are not the usual ones, as DSP0266 has a client follow links.
const systemsPath, systemPath, resetPath = "/redfish/v1/All", "/redfish/v1/All/Node.7", "/redfish/v1/Switch"

// mock is a strict Redfish service with one system. Tests set its fields between calls.
type mock struct {
	*httptest.Server
	sync.Mutex
	power, uuid, etag string
	boot              boot
	// kinds are the resets that it takes. With inInfo, it lists them in a resource of their own.
	kinds  []string
	inInfo bool
	// pages take the place of its own answers, by method and path.
	pages    map[string]http.HandlerFunc
	done     []string
	lastBody string
	requests int
}

func startRedfish(t *testing.T) *mock {
	t.Helper()
	m := &mock{
		power: "Off", uuid: strings.ToUpper(serverUUID), etag: `"1"`, boot: boot{"Disabled", "None", "UEFI"},
		kinds: []string{"On", "ForceOff", "GracefulShutdown", "PushPowerButton"}, pages: map[string]http.HandlerFunc{},
	}
	m.Server = httptest.NewUnstartedServer(m)
	m.Config.ErrorLog = log.New(io.Discard, "", 0)
	m.StartTLS()
	t.Cleanup(m.Close)
	return m
}

func (m *mock) config() spec.BMC {
	return spec.BMC{
		URL: "redfish://" + m.Listener.Addr().String(), Username: "admin", Password: password,
		Fingerprint: fmt.Sprintf("%x", sha256.Sum256(m.Certificate().Raw)),
	}
}

func (m *mock) events() string {
	m.Lock()
	defer m.Unlock()
	return strings.Join(m.done, " ")
}

func (m *mock) unplug() { m.Close() }

func page(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func failure(status int, message string) http.HandlerFunc {
	quoted, _ := json.Marshal(message)
	return page(status, fmt.Sprintf(`{"error": {"code": "Base.1.8.GeneralError", "message": "See ExtendedInfo.",
		"@Message.ExtendedInfo": [{"MessageId": "Base.1.8.X", "Message": %s, "Resolution": "None"}]}}`, quoted))
}

func (m *mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.Lock()
	defer m.Unlock()
	m.requests++
	m.answer(w, r)(w, r)
}

func (m *mock) answer(w http.ResponseWriter, r *http.Request) http.HandlerFunc {
	route := r.Method + " " + r.URL.Path
	body, _ := io.ReadAll(r.Body)
	if r.Method != http.MethodGet {
		if m.lastBody = string(body); r.Header.Get("Content-Type") != "application/json" {
			return failure(http.StatusUnsupportedMediaType, "")
		}
	}
	if user, given, _ := r.BasicAuth(); (user != "admin" || given != password) && r.URL.Path != serviceRoot {
		return failure(http.StatusUnauthorized, "No such account.")
	} else if m.pages[route] != nil {
		return m.pages[route]
	}
	kinds, _ := json.Marshal(m.kinds)
	switch route {
	case "GET " + serviceRoot:
		return page(200, `{"UUID": "92384634-2938-2342-8820-489239905423", "Systems": {"@odata.id": "`+systemsPath+`"}}`)
	case "GET " + systemsPath:
		return page(200, `{"Members@odata.count": 1, "Members": [{"@odata.id": "`+systemPath+`"}]}`)
	case "GET " + systemPath:
		listing := `"ResetType@Redfish.AllowableValues": ` + string(kinds)
		if m.inInfo {
			listing = `"@Redfish.ActionInfo": "/redfish/v1/Info"`
		}
		if m.etag != "" {
			w.Header().Set("ETag", m.etag)
		}
		override, _ := json.Marshal(m.boot)
		return page(200, fmt.Sprintf(`{"PowerState": %q, "UUID": %q, "Boot": %s, "EthernetInterfaces": {"@odata.id": "/redfish/v1/Ports"},
			"Actions": {"#ComputerSystem.Reset": {"target": %q, %s}}}`, m.power, m.uuid, override, resetPath, listing))
	case "GET /redfish/v1/Info":
		return page(200, `{"Parameters": [{"Name": "Other", "AllowableValues": ["On"]}, {"Name": "ResetType", "AllowableValues": `+string(kinds)+`}]}`)
	case "POST " + resetPath:
		return m.reset(body)
	case "PATCH " + systemPath:
		return m.patch(r.Header.Get("If-Match"), body)
	}
	return failure(http.StatusNotFound, "No such resource.")
}

func (m *mock) reset(body []byte) http.HandlerFunc {
	var order struct{ ResetType string }
	if json.Unmarshal(body, &order) != nil || !slices.Contains(m.kinds, order.ResetType) {
		return failure(http.StatusBadRequest, "That ResetType is not supported.")
	}
	switch kind, off := order.ResetType, m.power == "Off"; {
	case off && (kind == "On" || kind == "ForceOn" || kind == "PushPowerButton"):
		m.power, m.done = "On", append(m.done, "on")
	case !off && kind == "ForceOff":
		m.power, m.done = "Off", append(m.done, "off")
	case !off && (kind == "GracefulShutdown" || kind == "PushPowerButton"):
		m.done = append(m.done, "button")
	default:
		return failure(http.StatusConflict, "Not in this power state.")
	}
	return page(http.StatusNoContent, "")
}

// patch compares ETags strongly, as HTTP asks for If-Match.
func (m *mock) patch(ifMatch string, body []byte) http.HandlerFunc {
	var change struct{ Boot boot }
	switch {
	case m.etag != "" && ifMatch == "":
		return failure(http.StatusPreconditionRequired, "")
	case ifMatch != strings.TrimPrefix(m.etag, "W/"):
		return failure(http.StatusPreconditionFailed, "")
	case json.Unmarshal(body, &change) != nil || m.boot.Mode == "" && change.Boot.Mode != "":
		return failure(http.StatusBadRequest, "Unknown property.")
	}
	m.boot = boot{change.Boot.Enabled, change.Boot.Target, cmp.Or(change.Boot.Mode, m.boot.Mode)}
	m.done = append(m.done, map[string]string{"Pxe": "network", "Hdd": "disk"}[m.boot.Target])
	return page(http.StatusNoContent, "")
}

func TestRedfishVerifiesTheCertificateBeforeItSendsAnything(t *testing.T) {
	m := startRedfish(t)
	config := m.config()
	config.Fingerprint = ""
	wantError(t, powerError(t, config), ErrCertificate, "`fingerprint: "+m.config().Fingerprint+"`")
	config.Fingerprint, config.Insecure = strings.Repeat("0", 64), true
	wantError(t, powerError(t, config), ErrCertificate, "has the fingerprint "+m.config().Fingerprint)
	if m.requests != 0 {
		t.Errorf("it sent %d requests", m.requests)
	}
	config.Fingerprint = ""
	must(t, powerError(t, config))
}

func TestRedfishDoesNotGuessAmongSystems(t *testing.T) {
	m := startRedfish(t)
	config := m.config()
	for members, words := range map[string]string{
		`[]`: "lists no system",
		`[{"@odata.id": "/a"}, {"@odata.id": "/b"}]`:                            "add this server's path to its url: /a, /b",
		`[{"@odata.id": "` + systemPath + `"}], "Members@odata.nextLink": "/2"`: "several systems",
	} {
		m.pages["GET "+systemsPath] = page(200, `{"Members": `+members+`}`)
		wantError(t, open(t, config).PowerOn(t.Context()), nil, words)
	}
	m.pages["GET "+systemsPath] = page(200, `{"Members": []}`)
	for path, words := range map[string]string{"/": "lists no", "/redfish/v1": "lists no", "/redfish/v1/Systems/": "lists no", "/red": "404", systemsPath: "no power state"} {
		config.URL = m.config().URL + path
		wantError(t, powerError(t, config), nil, words)
	}
	config.URL = m.config().URL + systemPath
	if must(t, open(t, config).PowerOn(t.Context())); m.events() != "on" {
		t.Errorf("it did %q", m.events())
	}
}

func TestRedfishTakesOnlyOffForOff(t *testing.T) {
	m := startRedfish(t)
	b := open(t, m.config())
	for _, m.power = range []string{"PoweringOn", "PoweringOff", "Paused"} {
		if got, err := b.Power(t.Context()); got != On {
			t.Errorf("%s gave %q, %v", m.power, got, err)
		}
	}
	m.power = "PoweringOff"
	wantError(t, b.PowerOn(t.Context()), nil, "Not in this power state.")
	m.kinds = []string{"On"}
	wantError(t, b.PowerOff(t.Context()), nil, "That ResetType is not supported.")
	m.pages["GET "+systemPath] = page(200, `{"PowerState": null}`)
	wantError(t, powerError(t, m.config()), nil, "no power state")
	wantError(t, b.PowerOff(t.Context()), ErrUnsupported, "no action")
}

func TestRedfishOrdersAResetThatIsAllowed(t *testing.T) {
	for _, inInfo := range []bool{false, true} {
		m := startRedfish(t)
		m.kinds, m.inInfo = []string{"ForceOn", "PushPowerButton"}, inInfo
		b := open(t, m.config())
		must(t, b.Shutdown(t.Context()))
		if m.events() != "" {
			t.Errorf("a shutdown did %q", m.events())
		}
		must(t, b.PowerOn(t.Context()))
		if must(t, b.Shutdown(t.Context())); m.events() != "on button" {
			t.Errorf("it did %q", m.events())
		}
	}
}

func TestRedfishOverridesOneBoot(t *testing.T) {
	m := startRedfish(t)
	b := open(t, m.config())
	const once = `{"Boot":{"BootSourceOverrideEnabled":"Once","BootSourceOverrideTarget":"Pxe"`
	for _, c := range []struct {
		etag, mode string
		legacy     bool
		want       string
	}{
		{`"7"`, "UEFI", false, once + `}}`},
		{`W/"7"`, "UEFI", true, once + `,"BootSourceOverrideMode":"Legacy"}}`},
		{"", "Legacy", false, once + `,"BootSourceOverrideMode":"UEFI"}}`},
		{"", "", false, once + `}}`},
	} {
		m.etag, m.boot.Mode = c.etag, c.mode
		if err := b.SetBoot(t.Context(), Network, c.legacy); err != nil || m.lastBody != c.want {
			t.Errorf("%+v sent %s: %v", c, m.lastBody, err)
		}
	}
	m.etag, m.pages["GET "+systemPath] = `"8"`, page(200, `{"@odata.etag": "\"8\""}`)
	must(t, b.SetBoot(t.Context(), Disk, false))
	m.etag = `"9"`
	wantError(t, b.SetBoot(t.Context(), Disk, false), nil, "ETag does not match")
}

func TestRedfishOverridesTheBootOfServicesThatBendTheRules(t *testing.T) {
	m := startRedfish(t)
	b, want := open(t, m.config()), boot{"Once", "Pxe", "UEFI"}
	m.pages["PATCH "+systemPath] = func(w http.ResponseWriter, r *http.Request) {
		m.boot.Mode = "Legacy"
		m.patch(r.Header.Get("If-Match"), []byte(m.lastBody))(w, r)
	}
	if err := b.SetBoot(t.Context(), Network, false); err != nil || m.boot != want {
		t.Errorf("one that resets the mode has %v: %v", m.boot, err)
	}

	m.boot.Target, m.etag = "None", `"2"`
	m.pages["GET "+systemPath] = page(200, `{"@Redfish.Settings": {"SettingsObject": {"@odata.id": "/pending"}}}`)
	m.pages["PATCH "+systemPath] = failure(400, "Boot is read-only.")
	wantError(t, b.SetBoot(t.Context(), Network, false), nil, "Boot is read-only.")
	m.pages["GET /pending"] = page(200, `{"@odata.etag": "\"2\""}`)
	m.pages["PATCH /pending"] = func(w http.ResponseWriter, r *http.Request) {
		m.patch(r.Header.Get("If-Match"), []byte(m.lastBody))(w, r)
	}
	if err := b.SetBoot(t.Context(), Network, false); err != nil || m.boot != want {
		t.Errorf("one with pending settings has %v: %v", m.boot, err)
	}
}

func TestRedfishGivesTheMACsThatItCan(t *testing.T) {
	m := startRedfish(t)
	m.uuid = "00000000-0000-0000-0000-000000000000"
	m.pages["GET /redfish/v1/Ports"] = page(200, `{"Members": [{"@odata.id": "/1"}, {"@odata.id": "/gone"}, {"@odata.id": "/2"}]}`)
	m.pages["GET /1"] = page(200, `{"MACAddress": "52:54:00:0A:00:01", "PermanentMACAddress": "52:54:00:0a:00:01"}`)
	m.pages["GET /2"] = page(200, `{"MACAddress": 0, "PermanentMACAddress": "52-54-00-0A-00-02"}`)
	found, err := open(t, m.config()).Identity(t.Context())
	if err != nil || found.UUID != "" || !slices.Equal(found.MACs, []string{"52:54:00:0a:00:01", "52:54:00:0a:00:02"}) {
		t.Errorf("got %+v, %v", found, err)
	}
}

func TestRedfishKeepsThePasswordOnItsHost(t *testing.T) {
	// The other has the same certificate, so nothing else would stop a request.
	m, other := startRedfish(t), startRedfish(t)
	var plainRequests atomic.Int32
	plain := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { plainRequests.Add(1) }))
	defer plain.Close()
	for _, elsewhere := range []string{other.URL, strings.TrimPrefix(other.URL, "https:"), plain.URL} {
		m.pages["GET "+systemsPath] = page(200, `{"Members": [{"@odata.id": "`+elsewhere+systemPath+`"}]}`)
		wantError(t, powerError(t, m.config()), nil, "which is not on it")
		m.pages["GET "+systemsPath] = func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", elsewhere+systemsPath)
			w.WriteHeader(http.StatusTemporaryRedirect)
		}
		wantError(t, powerError(t, m.config()), nil, "does not follow")
	}
	config := m.config()
	config.URL = "redfish://" + plain.Listener.Addr().String()
	wantError(t, powerError(t, config), nil, "plain HTTP")
	if other.requests != 0 || plainRequests.Load() != 0 {
		t.Errorf("it sent %d and %d requests elsewhere", other.requests, plainRequests.Load())
	}
}

func TestRedfishFollowsARedirectThatKeepsTheOrder(t *testing.T) {
	m := startRedfish(t)
	b := open(t, m.config())
	m.pages["GET "+systemsPath] = page(200, `{"Members": [{"@odata.id": "/old"}]}`)
	m.pages["GET /old"] = http.RedirectHandler(systemPath, http.StatusMovedPermanently).ServeHTTP
	m.pages["PATCH /old"] = m.pages["GET /old"]
	wantError(t, b.SetBoot(t.Context(), Network, false), nil, "does not follow")
	m.pages["PATCH /old"] = http.RedirectHandler(systemPath, http.StatusPermanentRedirect).ServeHTTP
	if must(t, b.SetBoot(t.Context(), Network, false)); m.events() != "network" {
		t.Errorf("it did %q", m.events())
	}
}

func TestRedfishExplainsABadAnswer(t *testing.T) {
	m := startRedfish(t)
	b := open(t, m.config())
	for _, c := range []struct {
		answer http.HandlerFunc
		kind   error
		words  string
	}{
		{failure(500, "Bad\x1b\r\nlogin "+password), nil, "HTTP 500 Internal Server Error (Bad login ***)"},
		{failure(500, strings.Repeat("x", 401)), nil, "x…)"},
		{page(400, `{"error": {"message": "Locked."}}`), nil, "(Locked.)"},
		{page(400, `{"error": {"message": "Locked.", "@Message.ExtendedInfo": [{"MessageId": "Base.1.0.X", "Resolution": "Wait."}]}}`), nil, "(Locked. Base.1.0.X Wait.)"},
		{page(403, "<html>"), ErrLogin, "operator's rights"},
		{page(503, ""), ErrNoAnswer, "busy or starting"},
		{page(200, "<html>"), nil, "no Redfish document"},
		{page(200, strings.Repeat(" ", largestDocument)+`{"PowerState": "Off"}`), nil, "larger than 1 MiB"},
	} {
		m.pages["GET "+systemPath] = c.answer
		_, err := b.Power(t.Context())
		wantError(t, err, c.kind, c.words)
	}
	wantError(t, b.Console(t.Context(), io.Discard), ErrUnsupported, "no serial console")
}
