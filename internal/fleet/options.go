package fleet

import (
	"errors"
	"fmt"
	"math"
	"net"
	"strings"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	etcd "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

// Options say how to reach a fleet.
type Options struct {
	Endpoints []string
	// CA, Cert and Key are paths of PEM files.
	CA, Cert, Key  string
	User, Password string
	// Site may be empty if etcd holds only one.
	Site string
}

// Addresses are the endpoints as host:port.
func (o Options) Addresses() []string {
	addresses := make([]string, len(o.Endpoints))
	for i, endpoint := range o.Endpoints {
		addresses[i] = strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(endpoint, "http://"), "https://"), "/")
	}
	return addresses
}

// Check finds what cannot be right, whatever etcd says. It never repeats an endpoint, which might hold a password.
func (o Options) Check() error {
	for i, address := range o.Addresses() {
		if _, _, err := net.SplitHostPort(address); err != nil || strings.ContainsAny(address, "@/") {
			return errors.New("write each etcd endpoint as HOST:PORT or https://HOST:PORT, with commas between them")
		} else if strings.HasPrefix(o.Endpoints[i], "http://") && o.CA+o.Cert != "" {
			return errors.New("an http endpoint would not use the certificates; write https")
		}
	}
	switch {
	case (o.Cert == "") != (o.Key == ""):
		return errors.New("--etcd-cert and --etcd-key go together")
	case o.User != "" && o.Password == "":
		return errors.New("--etcd-user needs its password in $REFIT_ETCD_PASSWORD")
	case o.Site != "" && !isSiteName(o.Site):
		return fmt.Errorf("%q cannot name a site; pass the `site` of refit.yaml", o.Site)
	}
	return nil
}

// isSiteName is enough for one that becomes part of a key and of a path.
func isSiteName(name string) bool { return name != "" && !strings.ContainsAny(name, "/.") }

func (o Options) config() (etcd.Config, error) {
	config := etcd.Config{
		Endpoints: o.Endpoints, Username: o.User, Password: o.Password, Logger: zap.NewNop(),
		DialTimeout: requestTimeout, DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: 3 * time.Second,
		MaxCallSendMsgSize: math.MaxInt32, // etcd's own limit decides, which an operator can raise
	}
	err := o.Check()
	if err == nil && o.CA+o.Cert+o.Key != "" {
		if config.TLS, err = (transport.TLSInfo{TrustedCAFile: o.CA, CertFile: o.Cert, KeyFile: o.Key}).ClientConfig(); err != nil {
			err = fmt.Errorf("the certificates for etcd cannot be used: %w", err)
		}
	}
	return config, err
}
