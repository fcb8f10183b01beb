package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// Rack is a host and the simulated servers on its LAN, as lab/servers describes them.
type Rack struct {
	// Host is where to run refit. It is 10.0.0.2 on the bridge br-lan.
	Host *Host
	// Image is a disk image for the servers, and GzipImage the same in gzip. Real Debian has only the latter.
	Image, GzipImage string
	guest            string
	servers          int
}

// NewRack boots a host for servers that run the tiny guest, and deletes it and them when the test ends. It skips as Libvirt does.
func NewRack(t testing.TB) *Rack {
	t.Helper()
	r := newRack(t, "tiny")
	r.Image = strings.TrimSuffix(r.GzipImage, ".gz")
	return r
}

// NewDebianRack is NewRack for lab/guests/server, which is real Debian and takes minutes to install.
func NewDebianRack(t testing.TB) *Rack { t.Helper(); return newRack(t, "server") }

func newRack(t testing.TB, guest string) *Rack {
	t.Helper()
	return &Rack{GzipImage: guestFolder(t, guest) + "/disk.raw.gz", Host: NewBareHost(t), guest: guest}
}

// Spec is the bridges, netboot and servers of a refit.yaml, for the servers so far.
func (r *Rack) Spec() string {
	r.Host.t.Helper()
	return r.Host.Run(serversScript(), "spec", r.guest) + "\n"
}

// Try runs a shell script in the tiny guest at an address, and returns its trimmed output.
func (r *Rack) Try(address, script string) (string, error) {
	return tryInGuest(r.Host.Command, address, script)
}

// Server is one of a Rack's. What it tells does not pass through refit or the BMC.
type Server struct {
	Name, BMC, MAC, UUID string
	host                 *Host
	number, folder       string
}

// Add adds the next server, s1 first, with options of lab/servers. It is off, and its disks are blank.
func (r *Rack) Add(options ...string) *Server {
	r.Host.t.Helper()
	r.servers++
	n := strconv.Itoa(r.servers)
	s := &Server{
		Name: "s" + n, BMC: "ipmi://127.0.9." + n, MAC: "52:54:00:00:00:0" + n, UUID: "33221100-5544-7766-8899-aabbccddee0" + n,
		host: r.Host, number: n,
	}
	s.folder = s.control("add", options...)
	return s
}

// IsOn reports whether it has power.
func (s *Server) IsOn() bool { s.host.t.Helper(); return s.control("power") == "on" }

// PowerOn starts it from its disk, or else from the network.
func (s *Server) PowerOn() { s.host.t.Helper(); s.control("on") }

// PowerOnFromNetwork starts it from the network, or else from its disk.
func (s *Server) PowerOnFromNetwork() { s.host.t.Helper(); s.control("on", "network") }

// PowerOff cuts its power.
func (s *Server) PowerOff() { s.host.t.Helper(); s.control("off") }

// Hang stops its processor until it is powered off.
func (s *Server) Hang() { s.host.t.Helper(); s.control("hang") }

// BlockNetboot has its switch port drop the host's answers to a network boot.
func (s *Server) BlockNetboot() { s.host.t.Helper(); s.control("block") }

// Disks are its raw files, in the order of the options.
func (s *Server) Disks() []string {
	files, _ := filepath.Glob(filepath.Join(s.folder, "disk?.raw")) // it fails only on a bad pattern
	return files
}

// Digests has a line for each disk, which changes with any of its bytes.
func (s *Server) Digests() string {
	s.host.t.Helper()
	return Run(s.host.t, "sh", "-c", `cd "$0" && b2sum -l 128 disk?.raw`, s.folder)
}

// Console is all that it has printed on its serial port.
func (s *Server) Console() string { s.host.t.Helper(); return s.read("console") }

// Boot is what a server did from one power-on to the next.
type Boot struct {
	// From is the device that its firmware was to try first: "network" or "disk".
	From string
	// Writes are those that it asked of any virtio disk, also a dead one.
	Writes []Extent
	// Ended is set once its power is off.
	Ended bool
}

// Extent is a disk's bytes from Start up to End.
type Extent struct{ Start, End int64 }

// Boots lists them all, the earliest first.
func (s *Server) Boots() []Boot {
	s.host.t.Helper()
	var boots []Boot
	for line := range strings.Lines(s.read("events")) {
		words := strings.Fields(line)
		switch at := slices.Index(words, "sector"); {
		case !strings.HasSuffix(line, "\n"): // it is still being written
		case len(words) == 2 && words[0] == "on":
			boots = append(boots, Boot{From: words[1]})
		case line == "off\n":
			boots[len(boots)-1].Ended = true
		case strings.Contains(line, "virtio_blk_handle_write"):
			var first, count int64
			if _, err := fmt.Sscanf(strings.Join(words[at+1:], " "), "%d nsectors %d", &first, &count); err != nil {
				s.host.t.Fatalf("QEMU's trace has the line %q: %v", line, err)
			}
			last := &boots[len(boots)-1]
			last.Writes = append(last.Writes, Extent{first * 512, (first + count) * 512})
		}
	}
	return boots
}

func (s *Server) read(name string) string {
	s.host.t.Helper()
	content, err := os.ReadFile(filepath.Join(s.folder, name))
	if err != nil {
		s.host.t.Fatal(err)
	}
	return string(content)
}

func (s *Server) control(verb string, args ...string) string {
	s.host.t.Helper()
	return s.host.Run(append([]string{serversScript(), verb, s.number}, args...)...)
}

func serversScript() string { return filepath.Join(filepath.Dir(script()), "servers") }
