package bench

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"refit/internal/lab"
)

// The work that refit and each peer is given: containers on the host's network, where Docker is
// fastest and so hides least, each serving one templated file on a port of its own.
const (
	containers = 50
	image      = "busybox:lab"
	pagePath   = "/etc/page"
	// script reads its file once, as most programs do, and exits if that says "broken".
	script = `grep -q broken /etc/page && exit 1; cp /etc/page /tmp/index.html; trap 'exit 0' TERM; httpd -f -p $PORT -h /tmp & wait`
	// pageTemplate is what the file says until it is edited.
	pageTemplate = "{{ title }} of {{ inventory_hostname }}"
)

// Each contender's containers have ports from its own on.
const (
	refitPorts   = 18000
	composePorts = 19000
	ansiblePorts = 19100
	floorPort    = 19200
)

func nameOf(i int) string { return fmt.Sprint("c", i) }

// service is the port of one container.
type service int

func (s service) address() string { return fmt.Sprint("127.0.0.1:", int(s)) }

var web = &http.Client{Timeout: time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

func (s service) page() string { return get(web, "http://"+s.address()) }

// get returns what is served at a URL, or "".
func get(client *http.Client, url string) string {
	response, err := client.Get(url)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body) // half a page is not the page
	return string(body)
}

func (s service) await(b *testing.B, text string) {
	b.Helper()
	until(b, fmt.Sprintf("port %d to serve %q", s, text), func() bool { return s.page() == text })
}

// awaitAll proves that a first deploy did all of the work.
func awaitAll(b *testing.B, firstPort int) {
	for i := range containers {
		until(b, "every page", func() bool { return strings.HasPrefix(service(firstPort+i).page(), nameOf(i)+" of ") })
	}
}

// replacement is how long a change took until it was served, and for how much of that nothing was.
type replacement struct{ whole, outage []time.Duration }

// add times a change, which runs beside the measurement. The old instance is watched through an idle
// connection, since a stream of requests would take processor time from what is measured.
func (r *replacement) add(b *testing.B, s service, text string, change func() error) {
	idle, err := net.Dial("tcp", s.address())
	must(b, err)
	defer idle.Close()
	must(b, idle.SetDeadline(time.Now().Add(lab.Patience)))
	until(b, "the idle connection to be accepted", func() bool { return s.page() != "" })

	began, changed := time.Now(), make(chan error, 1)
	go func() { changed <- change() }()
	_, _ = idle.Read([]byte{0}) // however it ends
	down := time.Now()
	s.await(b, text)
	r.whole, r.outage = append(r.whole, time.Since(began)), append(r.outage, time.Since(down))
	must(b, <-changed)
}

// awaitBackOff returns once Docker waits 100 ms × 2^(restarts-1) or more before it starts the container again.
func awaitBackOff(b *testing.B, container string, restarts int) {
	api := engine(b)
	defer api.Close()
	for deadline := time.Now().Add(3 * lab.Patience); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if c, err := api.ContainerInspect(b.Context(), container); err == nil && c.State.Restarting && c.RestartCount >= restarts {
			return
		}
	}
	b.Fatalf("gave up waiting for %s to restart %d times", container, restarts)
}

// awaitSettled waits out the containers' first minute, in which refit inspects each.
func awaitSettled(b *testing.B) {
	for strings.Contains(run(b, "docker", "ps", "--format={{.Status}}"), "second") {
		time.Sleep(2 * time.Second)
	}
}
