package proof

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/iso9660"

	"refit/internal/lab"
	"refit/runtime/internal/cloudinit"
)

func newGuest() cloudinit.Guest {
	return cloudinit.Guest{Name: "db", Cloned: true, Install: "3f0c2a4e-8d1b-4c57-9a36-5b7e1d2f0a11", Key: rand.Text(), Proof: "db-1 it's $a hash"}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// unpack returns the folder of refit's own files, as it is in the guest's seed.
func unpack(t *testing.T, g cloudinit.Guest) string {
	t.Helper()
	folder := t.TempDir()
	must(t, g.WriteImage(folder+"/seed"))
	image, err := os.Open(folder + "/seed")
	must(t, err)
	defer image.Close()
	seed, err := iso9660.Read(file.New(image, true), 0, 0, 2048)
	must(t, err)
	must(t, fs.WalkDir(seed, "refit", func(path string, entry fs.DirEntry, err error) error {
		must(t, err)
		info, err := entry.Info()
		if must(t, err); info.Mode().Perm()&^0o100 != 0o600 {
			t.Errorf("%s has the mode %v", path, info.Mode())
		}
		if entry.IsDir() {
			return os.Mkdir(filepath.Join(folder, path), 0o700)
		}
		content, err := fs.ReadFile(seed, path)
		return cmp.Or(err, os.WriteFile(filepath.Join(folder, path), content, 0o600))
	}))
	return folder + "/refit"
}

func listen(t *testing.T, answer func(*net.TCPConn)) netip.AddrPort {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.AcceptTCP(); err == nil; conn, err = listener.AcceptTCP() {
			answer(conn)
			_ = conn.Close()
		}
	}()
	return netip.MustParseAddrPort(listener.Addr().String())
}

func wantError(t *testing.T, err, kind error, words string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want %v and %q", err, kind, words)
	}
}

func TestOnlyTheRightSeedProvesItself(t *testing.T) {
	for _, shell := range [][]string{{"sh"}, {"bash", "--posix"}, {"busybox", "sh"}} {
		t.Run(shell[0], func(t *testing.T) {
			if shell[0] == "busybox" {
				lab.Docker(t)
			}
			g := newGuest()
			args := append(shell[1:], unpack(t, g)+"/prove")
			address := listen(t, func(conn *net.TCPConn) {
				socket, _ := conn.File()
				defer socket.Close()
				script := exec.Command(shell[0], args...)
				script.Stdin, script.Stdout, script.Stderr = socket, socket, socket
				_ = script.Run()
			})
			boot, err := Ask(t.Context(), address, g.Key, g.Proof)
			if id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id"); err != nil || boot.ID+"\n" != string(id) || boot.Uptime <= 0 {
				t.Errorf("got %+v, %v", boot, err)
			}
			_, err = Ask(t.Context(), address, rand.Text(), g.Proof)
			wantError(t, err, ErrWrong, "another install")
			_, err = Ask(t.Context(), address, g.Key, "db-1 other")
			wantError(t, err, ErrWrong, "another revision")

			digits := strings.Repeat("a", 32)
			for _, question := range []string{"", "abc\n", digits + "a\n", digits[1:] + "G\n", "$(echo 1)" + digits[9:] + "\n", "a\n" + digits, strings.Repeat(digits, 1000)} {
				script := exec.Command(shell[0], args...)
				script.Stdin = strings.NewReader(question)
				if said, err := script.CombinedOutput(); len(said) > 0 || err != nil {
					t.Errorf("%.40q gave %q, %v", question, said, err)
				}
			}
		})
	}
}

func TestAskTellsWhatIsAtTheAddress(t *testing.T) {
	g := newGuest()
	ask := func(ctx context.Context, address netip.AddrPort) error {
		_, err := Ask(ctx, address, g.Key, g.Proof)
		return err
	}
	says := func(text string) netip.AddrPort {
		return listen(t, func(conn *net.TCPConn) {
			_, _ = io.CopyN(io.Discard, conn, 33)
			_, _ = io.WriteString(conn, text)
		})
	}
	wantError(t, ask(t.Context(), says("SSH-2.0-OpenSSH\r\n")), ErrWrong, "not refit's proof")
	wantError(t, ask(t.Context(), says("")), ErrClosed, "says nothing")
	wantError(t, ask(t.Context(), listen(t, func(conn *net.TCPConn) {
		for _, err := conn.Write([]byte("y")); err == nil; _, err = conn.Write(bytes.Repeat([]byte("y"), 4096)) {
		}
	})), ErrWrong, "not refit's proof")

	// An answer is good for one question only.
	const id = "00000000-0000-4000-8000-000000000000"
	var first []byte
	repeats := listen(t, func(conn *net.TCPConn) {
		nonce, _ := io.ReadAll(io.LimitReader(conn, 33))
		if first == nil {
			first = nonce[:32]
		}
		_, _ = io.WriteString(conn, "refit-proof-1 "+id+" 1.50 "+sign(g.Key, string(first), id, "1.50", g.Proof)+"\n")
	})
	must(t, ask(t.Context(), repeats))
	wantError(t, ask(t.Context(), repeats), ErrWrong, "up for 2s")

	ctx, cancel := context.WithCancel(t.Context())
	wantError(t, ask(ctx, listen(t, func(conn *net.TCPConn) {
		cancel()
		_, _ = io.Copy(io.Discard, conn)
	})), context.Canceled, "")
}

// A machine keeps its seed when refit is upgraded, so this never changes.
func TestTheDigestIsPinned(t *testing.T) {
	if got := sign("key", "nonce", "boot", "1.00", "a claim"); got != "bc06ae04473b28b6d8467c2d53435888a37f740cfa08ee53d500f8c656dec497" {
		t.Errorf("got %s", got)
	}
}
