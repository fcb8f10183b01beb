package netboot

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// serveHTTP answers on listener until stop.
func (r *responder) serveHTTP(listener net.Listener) (stop func()) {
	server := &http.Server{Handler: r, ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 8 << 10}
	go server.Serve(armedListener{listener, r}) //nolint:errcheck // it ends only with stop
	return func() {
		server.Close()
		listener.Close() // Serve may not have begun
	}
}

// armedListener hangs up on all but the armed servers.
type armedListener struct {
	net.Listener
	responder *responder
}

func (l armedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil || l.admits(conn) {
			return conn, err
		}
		conn.Close()
	}
}

func (l armedListener) admits(conn net.Conn) bool {
	peer := addressOf(conn.RemoteAddr().String())
	for range 100 {
		// On a busy host, the request that tells a server's address may still lie unread in the other socket.
		leasing := l.responder.find(func(a *Armed) bool { return a.leasing && a.booting() }) != nil
		if l.responder.find(func(a *Armed) bool { return a.bootsAt(peer) || a.installer == peer }) != nil {
			return true
		}
		if !leasing {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	return false
}

// ServeHTTP gives the same answer for a wrong token, a dead one and a wrong address.
func (r *responder) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	token, name, _ := strings.Cut(strings.TrimPrefix(request.URL.Path, "/"), "/")
	var serve http.Handler
	a := r.find(func(a *Armed) bool {
		if serve = a.route(request, token, name); serve != nil {
			a.busy.Add(1)
		}
		return serve != nil
	})
	if a == nil {
		http.NotFound(w, request)
		return
	}
	defer a.busy.Done()
	ctx, cancel := context.WithCancel(request.Context())
	defer cancel()
	cut := make(chan struct{})
	keep := context.AfterFunc(a.open, func() {
		defer close(cut)
		cancel()
		conn := http.NewResponseController(w)
		_, _ = conn.SetReadDeadline(time.Now()), conn.SetWriteDeadline(time.Now()) // they fail only once it is closed
	})
	defer func() {
		if !keep() {
			<-cut
		}
	}()
	serve.ServeHTTP(w, request.WithContext(ctx))
}

// route returns nil for a request that is not this server's. It needs a.mu.
func (a *Armed) route(request *http.Request, token, name string) http.Handler {
	peer := addressOf(request.RemoteAddr)
	switch {
	case matches(token, a.installerToken) && peer == a.installer && a.failure == nil:
		a.reach(reported)
		return http.StripPrefix("/"+token, a.boot.Handler)
	case !a.bootsAt(peer):
		return nil
	case matches(token, a.scriptToken) && request.Method == http.MethodGet:
		// A server that starts over gets a new offer, and its new script ends the token of the last.
		a.scriptToken, a.installerToken, a.installer = "", rand.Text(), peer
		a.reach(scriptSent)
		a.say("fetching the kernel and the initrd, at %s", peer)
		script := a.script()
		return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) { send(w, request, strings.NewReader(script)) })
	case matches(token, a.filesToken):
		return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) { a.serveFile(w, request, name) })
	}
	return nil
}

func matches(given, token string) bool {
	return token != "" && subtle.ConstantTimeCompare([]byte(given), []byte(token)) == 1
}

func (a *Armed) serveFile(w http.ResponseWriter, request *http.Request, name string) {
	switch name {
	case "kernel":
		send(w, request, a.files.kernel)
	case "initrd":
		if send(w, request, padded(append([]Part{a.files.initrd}, a.boot.Parts...))...) {
			a.note(filesSent)
		}
	case "failed":
		a.scriptFailed(request.URL.Query().Get("errno"))
		send(w, request, strings.NewReader("\n"))
	default:
		content := a.openLoader(name)
		if content == nil {
			http.NotFound(w, request)
			return
		}
		w.Header().Set("Content-Type", "application/efi")
		if send(w, request, bytes.NewReader(content)) {
			a.note(loaderSent)
		}
	}
}

func (a *Armed) scriptFailed(errno string) {
	code, _ := strconv.ParseUint(errno, 0, 32)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.fail(fmt.Errorf("iPXE on %s could not load or start the kernel (see https://ipxe.org/%08x); check that netboot.kernel is a packed "+
		"kernel (vmlinuz) for this server, that Secure Boot is off, and that the server has the memory for the initrd", a.mac, code))
}

// padded follows each part of an initrd with zeros. Linux looks for the next part only at a multiple of 4 bytes,
// and needs 4 zeros to find the end of one in LZ4.
func padded(parts []Part) []Part {
	var all []Part
	for _, part := range parts {
		all = append(all, part, bytes.NewReader(make([]byte, 4+(4-part.Size()%4)%4)))
	}
	return all
}

// send streams parts as one body, and reports whether all of it went out.
func send(w http.ResponseWriter, request *http.Request, parts ...Part) bool {
	var size int64
	for _, part := range parts {
		size += part.Size()
	}
	w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
	if request.Method == http.MethodHead {
		return false
	}
	for _, part := range parts {
		if _, err := io.CopyN(w, io.NewSectionReader(part, 0, part.Size()), part.Size()); err != nil {
			return false
		}
	}
	return true
}
