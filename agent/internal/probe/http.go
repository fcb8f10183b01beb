package probe

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"net/url"

	"refit/spec"
)

// curves leave out the post-quantum key exchanges, which would add a third to the cost of a probe.
var curves = []tls.CurveID{tls.X25519, tls.CurveP256, tls.CurveP384, tls.CurveP521}

// get makes the request of an HTTP probe. It never goes through $HTTP_PROXY, reuses no connection and
// follows no redirect: any of them could be answered by something other than the instance.
func get(ctx context.Context, address string, ready spec.Ready) error {
	scheme, transport := "http://", &http.Transport{DisableKeepAlives: true}
	if ready.HTTPS {
		// The probe asks whether the instance answers at its address, for which no certificate is issued.
		name := (&url.URL{Host: ready.Headers["Host"]}).Hostname()
		scheme, transport.TLSClientConfig = "https://", &tls.Config{ServerName: name, InsecureSkipVerify: true, CurvePreferences: curves}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, scheme+address+ready.Path, nil)
	if err != nil {
		return err
	}
	for name, value := range ready.Headers {
		request.Header.Set(name, value)
	}
	request.Host = ready.Headers["Host"]
	response, err := transport.RoundTrip(request)
	switch {
	case errors.As(err, new(tls.RecordHeaderError)):
		return errors.New("it does not speak TLS there")
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("none in time")
	case err != nil:
		return cause(err)
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return errors.New("HTTP " + response.Status)
	}
	return nil
}
