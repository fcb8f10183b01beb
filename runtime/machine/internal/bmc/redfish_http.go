package bmc

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"refit/spec"
)

const (
	largestDocument = 1 << 20
	connectTimeout  = 10 * time.Second
)

var (
	errPrecondition = errors.New("its ETag does not match")
	errRedirect     = errors.New("a redirect that is not followed")
)

// service is the connection to a Redfish service. It sends requests to that one host, and uses no proxy.
type service struct {
	config spec.BMC
	host   string
	client *http.Client
}

func newService(config spec.BMC, host string) *service {
	s := &service{config: config, host: host}
	trust := &tls.Config{InsecureSkipVerify: config.Insecure || config.Fingerprint != ""} //nolint:gosec // as the directory says
	if config.Fingerprint != "" {
		trust.VerifyConnection = s.checkPin
	}
	s.client = &http.Client{CheckRedirect: s.checkRedirect, Transport: &http.Transport{
		DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:        trust,
		DisableCompression:     true, // web servers change the ETag of what they compress
		MaxResponseHeaderBytes: largestDocument,
	}}
	return s
}

func (s *service) checkPin(state tls.ConnectionState) error {
	if got := fmt.Sprintf("%x", sha256.Sum256(state.PeerCertificates[0].Raw)); got != s.config.Fingerprint {
		return fmt.Errorf("%w: the one at %s has the fingerprint %s, which is not the pinned one; check that this is the right BMC, and change fingerprint only if it has a new certificate",
			ErrCertificate, s.host, got)
	}
	return nil
}

// checkRedirect also refuses one that turns an order into a GET, whose success would say nothing.
func (s *service) checkRedirect(next *http.Request, earlier []*http.Request) error {
	if !s.owns(next.URL) || next.Method != earlier[0].Method || len(earlier) > 3 {
		return errRedirect
	}
	return nil
}

func (s *service) owns(address *url.URL) bool {
	own := url.URL{Host: s.host}
	return address.Scheme == "https" && strings.EqualFold(address.Hostname(), own.Hostname()) && cmp.Or(address.Port(), "443") == cmp.Or(own.Port(), "443")
}

// get reads a resource, and returns the ETag of its header.
func (s *service) get(ctx context.Context, path string, document any) (etag string, err error) {
	header, body, err := s.request(ctx, http.MethodGet, path, "", nil)
	if err != nil {
		return "", err
	}
	// A property of an unexpected type is left empty, as the others may be all that is needed.
	err = json.Unmarshal(bytes.TrimPrefix(body, []byte("\uFEFF")), document)
	if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); err != nil && !mistyped {
		return "", fmt.Errorf("%s at %s is no Redfish document; check the BMC's url, and that Redfish is turned on there", s.quote(path), s.host)
	}
	return header.Get("ETag"), nil
}

func (s *service) send(ctx context.Context, method, path, etag string, document any) error {
	body, err := json.Marshal(document)
	if err == nil {
		_, _, err = s.request(ctx, method, path, etag, body)
	}
	return err
}

func (s *service) request(ctx context.Context, method, path, etag string, body []byte) (http.Header, []byte, error) {
	address, err := (&url.URL{Scheme: "https", Host: s.host}).Parse(path)
	if err != nil || path == "" || !s.owns(address) {
		return nil, nil, fmt.Errorf("the BMC at %s links to %q, which is not on it", s.host, s.quote(path))
	}
	request, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(body))
	if err != nil {
		return nil, nil, err
	}
	request.SetBasicAuth(s.config.Username, s.config.Password)
	request.Header.Set("Accept", "application/json")
	request.Header["OData-Version"] = []string{"4.0"}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if etag != "" {
		request.Header.Set("If-Match", etag)
	}
	response, err := s.client.Do(request)
	if errors.Is(err, errRedirect) {
		return nil, nil, fmt.Errorf("the BMC at %s redirects %s %s to %s, where refit does not follow; check its url",
			s.host, method, s.quote(path), s.quote(response.Header.Get("Location")))
	} else if err != nil {
		return nil, nil, s.unreachable(errors.Unwrap(err))
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(io.LimitReader(response.Body, largestDocument+1)); err != nil {
		return nil, nil, s.unreachable(err)
	}
	if response.StatusCode/100 != 2 {
		return nil, nil, s.refusal(method+" "+s.quote(path), response.StatusCode, body)
	}
	if len(body) > largestDocument {
		return nil, nil, fmt.Errorf("%s at %s is larger than 1 MiB, and so no Redfish document; check the BMC's url", s.quote(path), s.host)
	}
	return response.Header, body, nil
}

func (s *service) unreachable(cause error) error {
	if errors.Is(cause, ErrCertificate) {
		return cause
	} else if failed, ok := errors.AsType[*tls.CertificateVerificationError](cause); ok {
		return fmt.Errorf("%w: at %s: %s; if the BMC's own pages show the same SHA-256, add `fingerprint: %x` to its bmc",
			ErrCertificate, s.host, s.quote(failed.Err.Error()), sha256.Sum256(failed.UnverifiedCertificates[0].Raw))
	} else if errors.Is(cause, http.ErrSchemeMismatch) {
		return fmt.Errorf("%s speaks plain HTTP, over which refit sends no password; give the BMC's HTTPS port in its url", s.host)
	}
	return noAnswer(s.host, cause)
}

func (s *service) refusal(what string, status int, body []byte) error {
	answer := fmt.Sprintf("HTTP %d %s", status, http.StatusText(status))
	if message := s.quote(messageOf(body)); message != "" {
		answer += " (" + message + ")"
	}
	switch status {
	case http.StatusUnauthorized:
		return fmt.Errorf("%w at %s: %s; check username and password, and that Basic authentication is on", ErrLogin, s.host, answer)
	case http.StatusForbidden:
		return fmt.Errorf("%w at %s for %s: %s; the user needs an operator's rights", ErrLogin, s.host, what, answer)
	case http.StatusNotFound:
		answer += "; check its url"
	case http.StatusMethodNotAllowed, http.StatusNotImplemented:
		return fmt.Errorf("%w: %s at %s: %s", ErrUnsupported, what, s.host, answer)
	case http.StatusPreconditionFailed, http.StatusPreconditionRequired:
		return fmt.Errorf("the BMC at %s refused %s, as %w: %s", s.host, what, errPrecondition, answer)
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return fmt.Errorf("%w at %s: it is busy or starting: %s", ErrNoAnswer, s.host, answer)
	}
	return fmt.Errorf("the BMC at %s refused %s: %s", s.host, what, answer)
}

// messageOf returns what an error response says. Its own message is often no more than a pointer to the extended ones.
func messageOf(body []byte) string {
	var response struct {
		Error struct {
			Message  string
			Extended []struct{ Message, MessageID, Resolution string } `json:"@Message.ExtendedInfo"`
		}
	}
	_ = json.Unmarshal(body, &response) // any other body says nothing
	var parts []string
	if extended := response.Error.Extended; len(extended) == 0 || extended[0].Message == "" {
		parts = append(parts, response.Error.Message)
	}
	for _, info := range response.Error.Extended {
		parts = append(parts, cmp.Or(info.Message, info.MessageID))
		if !slices.Contains([]string{"", "None", "None."}, info.Resolution) {
			parts = append(parts, info.Resolution)
		}
	}
	return strings.Join(parts, " ")
}

// quote makes the service's text fit for an error: one short line, without the password.
func (s *service) quote(text string) string {
	const longest = 400
	if s.config.Password != "" {
		text = strings.ReplaceAll(text, s.config.Password, "***")
	}
	line := []rune(strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " "))
	if len(line) > longest {
		return string(line[:longest]) + "…"
	}
	return string(line)
}
