package docker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"refit/internal/statefile"
	"refit/internal/wait"
	"refit/runtime"
)

// Podman tells its DNS server, aardvark-dns, of a container's names when it starts, and never of a rename. That server
// has a file for each network, and reads them again at SIGHUP. After the first, each line is a container:
//
//	ID IPV4,... IPV6,... NAME,ALIAS,... [SERVER,...]
const dnsNamesField = 3

// dnsPatience is how long the server may take to give the new answer. The host cannot always reach it to ask.
const dnsPatience = 2 * time.Second

// dnsFiles says where the server's files are, and which lock Podman holds while it changes them.
type dnsFiles struct{ folder, lock string }

func (p *podman) dnsFiles(ctx context.Context) (dnsFiles, error) {
	if known := p.dns.Load(); known != nil {
		return *known, nil
	}
	info, err := call[struct {
		Host struct {
			NetworkBackend string
			Security       struct{ Rootless bool }
		}
		Store struct{ GraphRoot, RunRoot string }
	}](ctx, p, http.MethodGet, libpod+"/info", nil)
	files := dnsFiles{"/run/containers/networks/aardvark-dns", "/run/lock/netavark.lock"}
	switch {
	case err != nil:
		return files, err
	case info.Host.NetworkBackend == "cni":
		return files, fmt.Errorf("%w: Podman's CNI networks cannot move a name between running containers; "+
			"write `rollout: {order: stop-first}`, or change Podman to netavark", runtime.ErrRefused)
	case info.Host.Security.Rootless:
		files = dnsFiles{filepath.Join(info.Store.RunRoot, "networks/aardvark-dns"), filepath.Join(info.Store.GraphRoot, "networks/netavark.lock")}
	case p.before("4.4"):
		files.lock = "/etc/containers/networks/netavark.lock"
	}
	// These are paths where Podman runs, and a socket can be passed into a container without them.
	if isMissing(files.lock) {
		return files, fmt.Errorf("%w: a name moves between running containers only where refit sees Podman's own files, and %s is not there; "+
			"write `rollout: {order: stop-first}`", runtime.ErrRefused, files.lock)
	}
	p.dns.Store(&files)
	return files, nil
}

// moveDNSName makes the container's real name resolve to it alone.
func (p *podman) moveDNSName(ctx context.Context, c container.InspectResponse) error {
	files, err := p.dnsFiles(ctx)
	if err != nil {
		return err
	}
	name := c.Config.Labels[labelContainer]
	served, err := files.moveName(ctx, name, c.ID)
	if err != nil {
		return err
	}
	for _, on := range served {
		if settings := c.NetworkSettings.Networks[on]; settings != nil && settings.Gateway != "" {
			awaitAnswer(ctx, name, settings)
			break // one server has all networks
		}
	}
	return nil
}

// moveName returns the networks on which the server knows the container.
func (f dnsFiles) moveName(ctx context.Context, name, id string) (served []string, err error) {
	unlock, err := lockLikePodman(ctx, f.lock)
	if err != nil {
		return nil, err
	}
	defer unlock()
	entries, err := os.ReadDir(f.folder)
	if err != nil {
		return nil, statefile.IgnoreMissing(err)
	}
	for _, entry := range entries {
		path := filepath.Join(f.folder, entry.Name())
		before, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		if !strings.Contains(string(before), "\n"+id+" ") {
			continue
		}
		served = append(served, strings.TrimSuffix(entry.Name(), "%int")) // which marks an internal network
		// The server would read a temporary file in its folder.
		if err := renameio.WriteFile(path, []byte(withNameMoved(string(before), name, id)), 0o644, renameio.WithTempDir(filepath.Dir(f.folder))); err != nil {
			return nil, err
		}
	}
	if served == nil {
		return nil, nil
	}
	text, err := os.ReadFile(filepath.Join(f.folder, "aardvark.pid"))
	if err != nil {
		return nil, err
	}
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	if pid <= 1 {
		return nil, fmt.Errorf("aardvark.pid in %s names no process", f.folder)
	}
	return served, unix.Kill(pid, unix.SIGHUP)
}

// withNameMoved rewrites one network's file. Whoever loses the name goes by its ID.
func withNameMoved(file, name, id string) string {
	lines := strings.Split(file, "\n")
	for i, line := range lines {
		fields := strings.Split(line, " ")
		if len(fields) <= dnsNamesField {
			continue
		}
		names := strings.Split(fields[dnsNamesField], ",")
		if fields[0] == id {
			names[0] = name
		} else if strings.EqualFold(names[0], name) {
			names[0] = fields[0][:min(shortID, len(fields[0]))]
		}
		fields[dnsNamesField] = strings.Join(names, ",")
		lines[i] = strings.Join(fields, " ")
	}
	return strings.Join(lines, "\n")
}

// recordLocks keeps this process's goroutines apart, as a record lock belongs to the whole process.
var recordLocks sync.Mutex

func lockLikePodman(ctx context.Context, path string) (unlock func(), err error) {
	recordLocks.Lock()
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	unlock = func() { file.Close(); recordLocks.Unlock() }
	for err == nil {
		err = unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
		if err == nil {
			return unlock, nil
		}
		if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
			wait.Sleep(ctx, 10*time.Millisecond)
			err = ctx.Err()
		}
	}
	unlock()
	return nil, fmt.Errorf("lock %s: %w", path, err)
}

// awaitAnswer waits until the network's server gives the endpoint's address for the name, so that a proxy can be reloaded.
func awaitAnswer(ctx context.Context, name string, on *network.EndpointSettings) {
	ctx, cancel := context.WithTimeout(ctx, dnsPatience)
	defer cancel()
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "udp", net.JoinHostPort(on.Gateway, "53"))
	}}
	for {
		// A server that is reloading drops questions.
		brief, cancel := context.WithTimeout(ctx, dnsPatience/10)
		found, _ := resolver.LookupIP(brief, "ip4", name+".dns.podman.")
		cancel()
		if slices.ContainsFunc(found, net.ParseIP(on.IPAddress).Equal) || !wait.Sleep(ctx, 10*time.Millisecond) {
			return
		}
	}
}
