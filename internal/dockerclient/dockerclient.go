// Package dockerclient finds the engine that the docker command would use, or else Podman.
package dockerclient

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/docker/cli/cli/config"
	"github.com/docker/docker/client"
)

// New does not connect yet.
func New(options ...client.Opt) (*client.Client, error) { return Again("", options...) }

// Again is New for a caller that has used an engine before, and stays with it unless another is named.
func Again(previous Engine, options ...client.Opt) (*client.Client, error) {
	host, setting, undo := os.Getenv(client.EnvOverrideHost), "DOCKER_HOST", "unset DOCKER_HOST"
	if host == "" {
		var err error
		if host, err = contextHost(previous); err != nil {
			return nil, err
		}
		setting, undo = "the current Docker context", "set DOCKER_CONTEXT=default"
	}
	switch scheme, _, found := strings.Cut(host, "://"); {
	case scheme == "ssh" && found:
		return nil, fmt.Errorf("%s names another machine by ssh, and containers mount their files from this one; run refit on that machine, or %s", setting, undo)
	case strings.HasPrefix(host, "/"):
		return nil, fmt.Errorf("%s is a path, not an address; write unix://%s", setting, host)
	case !found && strings.Contains(host, ":"):
		host = "tcp://" + host // as the docker command reads it
	case !found || !slices.Contains([]string{"unix", "tcp", "http", "https"}, scheme):
		return nil, fmt.Errorf("%s is no address that refit can use; write one such as %s, or %s", setting, client.DefaultDockerHost, undo)
	}
	// FromEnv would read the host again.
	return client.NewClientWithOpts(append(options, client.WithTLSClientConfigFromEnv(), client.WithVersionFromEnv(), client.WithHost(host))...)
}

// MayBeRemote reports whether an engine's address could be another machine's.
func MayBeRemote(host string) bool {
	address, err := url.Parse(host)
	if err != nil || address.Scheme == "unix" {
		return false
	}
	ip := net.ParseIP(address.Hostname())
	return !ip.IsLoopback() && !ip.IsUnspecified() && !slices.Contains([]string{"", "localhost"}, address.Hostname())
}

// ConfigDir holds the docker command's settings.
func ConfigDir() string { return cmp.Or(os.Getenv(config.EnvOverrideConfigDir), config.Dir()) }

// Named reports whether the user has chosen the engine.
func Named() bool { return os.Getenv(client.EnvOverrideHost) != "" || currentContext() != "default" }

func currentContext() string {
	name := os.Getenv("DOCKER_CONTEXT")
	if name == "" {
		// Like the docker command, go on without a config file that cannot be read.
		if settings, err := config.Load(ConfigDir()); err == nil {
			name = settings.CurrentContext
		}
	}
	return cmp.Or(name, "default")
}

// contextHost is the address in the user's current Docker context, as rootless Docker sets it.
func contextHost(previous Engine) (string, error) {
	name := currentContext()
	if name == "default" {
		return defaultHost(previous), nil
	}
	var meta struct {
		Endpoints map[string]struct{ Host string }
	}
	folder := fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	data, err := os.ReadFile(filepath.Join(ConfigDir(), "contexts", "meta", folder, "meta.json"))
	if err == nil {
		err = json.Unmarshal(data, &meta)
	}
	if err != nil {
		return "", fmt.Errorf("context %q: %w", name, err)
	}
	return meta.Endpoints["docker"].Host, nil
}
