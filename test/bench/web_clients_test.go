package bench

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	proxy = tlsService(8443)
	// A request is sent at each requestInterval, whether or not those before have been answered.
	requestInterval = 20 * time.Millisecond
	requestTimeout  = 5 * time.Second
	// downloadSize is far more than the sockets on its way can hold, so nginx has to stay until the end.
	downloadSize = 64 << 20
	// margin is how long the clients run before and after a change.
	margin = time.Second
)

// clients are what a change must not disturb: steady requests, a slow download and a database session.
type clients struct {
	database *session
	stop     chan struct{}
	running  sync.WaitGroup

	mu         sync.Mutex
	waits      []time.Duration
	failed     int
	downloaded int64
}

func startClients(b *testing.B) *clients {
	c := &clients{database: openSession(b), stop: make(chan struct{})}
	download, err := (&http.Client{Transport: selfSigned}).Get(proxy.url("/download"))
	must(b, err)
	if download.ContentLength != downloadSize {
		b.Fatalf("the download has %d bytes: %s", download.ContentLength, download.Status)
	}
	c.running.Go(func() {
		defer download.Body.Close()
		slowly := int64(0)
		c.every(b, 100*time.Millisecond, func() {
			n, _ := io.CopyN(io.Discard, download.Body, 16<<10) // an error shows in the total
			slowly += n
		})
		rest, _ := io.Copy(io.Discard, download.Body)
		c.downloaded = slowly + rest
	})
	c.running.Go(func() { c.every(b, requestInterval, func() { c.running.Go(c.request) }) })
	time.Sleep(margin)
	return c
}

func (c *clients) every(b *testing.B, interval time.Duration, work func()) {
	for tick := time.Tick(interval); ; work() {
		select {
		case <-tick:
		case <-c.stop:
			return
		case <-b.Context().Done():
			return
		}
	}
}

func (c *clients) request() {
	began := time.Now()
	page := proxy.page()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waits = append(c.waits, time.Since(began))
	if !strings.Contains(page, ", visitor ") {
		c.failed++
	}
}

// finish lets the download run to its end, and reports what was lost.
func (c *clients) finish(b *testing.B) {
	time.Sleep(margin)
	close(c.stop)
	c.running.Wait()
	dropped := 0.0
	if c.downloaded != downloadSize {
		b.Logf("the download ended after %d bytes", c.downloaded)
		dropped++
	}
	if c.database.ask("SELECT 1") != "1" {
		b.Log("the database session has ended")
		dropped++
	}
	b.ReportMetric(dropped, "dropped")
	b.ReportMetric(float64(c.failed), "failed")
	b.ReportMetric(float64(len(c.waits)), "requests")
	report(b, "slowest", []time.Duration{slices.Max(c.waits)})
}

// session is one connection to PostgreSQL. A psql that reads from a pipe exits when it loses that.
type session struct {
	queries io.Writer
	answers *bufio.Scanner
}

func openSession(b *testing.B) *session {
	address := inspect(b, "shop-db", "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}")
	psql := exec.CommandContext(b.Context(), "psql", "--no-psqlrc", "--no-align", "--tuples-only", "--set=ON_ERROR_STOP=on",
		"postgresql://shop:change-me@"+address)
	queries, err := psql.StdinPipe()
	must(b, err)
	answers, err := psql.StdoutPipe()
	must(b, err)
	must(b, psql.Start())
	b.Cleanup(func() { _ = psql.Wait() }) // it has been killed
	s := &session{queries, bufio.NewScanner(answers)}
	if s.ask("SELECT 1") != "1" {
		b.Fatal("cannot connect to PostgreSQL")
	}
	return s
}

// ask returns the one line that a query gives, or "".
func (s *session) ask(query string) string {
	fmt.Fprintln(s.queries, query+";")
	if !s.answers.Scan() {
		return ""
	}
	return s.answers.Text()
}

// selfSigned makes a connection for each request, since Go would quietly repeat one that failed on a kept connection.
var selfSigned = &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}

// tlsService is the port of an nginx that has the example's config.
type tlsService service

func (s tlsService) url(path string) string { return "https://" + service(s).address() + path }

func (s tlsService) page() string {
	return get(&http.Client{Timeout: requestTimeout, Transport: selfSigned}, s.url("/"))
}

func (s tlsService) dial() (*tls.Conn, error) {
	return tls.DialWithDialer(&net.Dialer{Deadline: time.Now().Add(requestTimeout)}, "tcp", service(s).address(), selfSigned.TLSClientConfig)
}

func (s tlsService) certificateName() string {
	conn, err := s.dial()
	if err != nil {
		return ""
	}
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates[0].Subject.CommonName
}

// accepts announces an upload, which nginx refuses at once if it is over client_max_body_size.
func (s tlsService) accepts(bytes int) bool {
	conn, err := s.dial()
	if err != nil {
		return false
	}
	defer conn.Close()
	fmt.Fprintf(conn, "POST /up HTTP/1.0\r\nContent-Length: %d\r\n\r\n", bytes)
	var status int
	_, err = fmt.Fscanf(conn, "HTTP/1.1 %d", &status)
	return err == nil && status == http.StatusNoContent
}
