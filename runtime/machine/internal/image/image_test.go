package image

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"refit/internal/lab"
	"refit/runtime"
	"refit/spec"
)

// newDisk has a GPT with one partition, which ends in the disk's last sector.
func newDisk() []byte {
	disk, order := make([]byte, 1<<20+4096), binary.LittleEndian
	copy(disk[446:], []byte{0, 0, 2, 0, 0xee, 0xff, 0xff, 0xff, 1, 0, 0, 0, 0xff, 0xff, 0xff, 0xff})
	copy(disk[510:], "\x55\xaaEFI PART\x00\x00\x01\x00\x5c")
	header, entries := disk[512:512+92], disk[1024:1024+128*128]
	copy(entries, "some type")
	order.PutUint64(entries[32:], 2048)
	order.PutUint64(entries[40:], 2055)
	for offset, value := range map[int]uint32{24: 1, 40: 34, 48: 2055, 72: 2, 80: 128, 84: 128, 88: crc32.ChecksumIEEE(entries)} {
		order.PutUint32(header[offset:], value)
	}
	order.PutUint32(header[16:], crc32.ChecksumIEEE(header))
	copy(disk[1<<20:], "the root")
	return disk
}

var packedDisk = sync.OnceValue(func() []byte { return pack(newDisk()) })

func pack(content []byte) []byte {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = w.Write(content)
	_ = w.Close()
	return packed.Bytes()
}

func digestOf(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

func write(t *testing.T, path string, content []byte) string {
	t.Helper()
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func file(t *testing.T, content []byte) spec.Base {
	t.Helper()
	return spec.Base{Path: write(t, filepath.Join(t.TempDir(), "image"), content)}
}

func serve(t *testing.T, content []byte) (spec.Base, *atomic.Int32) {
	t.Helper()
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		_, _ = w.Write(content)
	}))
	t.Cleanup(server.Close)
	return spec.Base{URL: server.URL + "/disk?token=hush", SHA256: digestOf(content)}, &requests
}

func prepare(t *testing.T, base spec.Base, cache string) *Image {
	t.Helper()
	image, err := Prepare(t.Context(), base, cache, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = image.Close() })
	if content, err := os.ReadFile(image.Path); err != nil || digestOf(content) != image.SHA256 || int64(len(content)) != image.Size {
		t.Fatalf("%+v does not describe its file: %v", image, err)
	}
	return image
}

func wantRefusal(t *testing.T, base spec.Base, cache, words string) {
	t.Helper()
	if _, err := Prepare(t.Context(), base, cache, nil); !errors.Is(err, runtime.ErrRefused) || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "hush") {
		t.Errorf("got %v, want a refusal with %q", err, words)
	}
}

// stored lists the cache's files but its locks.
func stored(cache string) []string {
	files, _ := filepath.Glob(cache + "/*")
	return slices.DeleteFunc(files, func(name string) bool { return strings.HasSuffix(name, "lock") })
}

func TestAPathIsDigestedAndNotCopied(t *testing.T) {
	disk := newDisk()
	twoMembers := slices.Concat(packedDisk(), pack(make([]byte, 512)))
	for _, c := range []struct {
		content  []byte
		gzip     bool
		unpacked int
	}{{disk, false, len(disk)}, {twoMembers, true, len(disk) + 512}} {
		base, cache := file(t, c.content), t.TempDir()
		got := prepare(t, base, cache)
		if got.Path != base.Path || got.Source != digestOf(c.content) || got.Gzip != c.gzip || got.DiskSize != int64(c.unpacked) || len(stored(cache)) > 0 {
			t.Errorf("got %+v and %v", got, stored(cache))
		}
	}
}

func TestAWrongDigestIsRefusedAndNotKept(t *testing.T) {
	cache, other := t.TempDir(), digestOf(nil)
	remote, _ := serve(t, packedDisk())
	page, _ := serve(t, []byte("\n<!DOCTYPE html><title>Sign in</title>"))
	for base, words := range map[spec.Base]string{
		{URL: remote.URL, SHA256: other}:                       "the SHA-256 " + remote.SHA256 + ", not " + other,
		{Path: file(t, packedDisk()).Path, SHA256: other}:      "the SHA-256 " + remote.SHA256 + ", not " + other,
		{Path: file(t, packedDisk()[:99]).Path, SHA256: other}: "the SHA-256 " + digestOf(packedDisk()[:99]),
		{URL: page.URL, SHA256: other}:                         "a web page",
		{URL: remote.URL}:                                      "needs a sha256",
		{URL: remote.URL, SHA256: "../" + other}:               "needs a sha256",
	} {
		wantRefusal(t, base, cache, words)
	}
	if left := stored(cache); len(left) > 0 {
		t.Errorf("it kept %v", left)
	}
}

func qcow2With(offset int, value byte) []byte {
	header := make([]byte, 512)
	copy(header, qcow2Magic+"\x00\x00\x00\x03")
	header[offset] = value
	return header
}

func TestWhatIsNoDiskImageIsNamed(t *testing.T) {
	var archive bytes.Buffer
	if err := tar.NewWriter(&archive).WriteHeader(&tar.Header{Name: "disk.raw"}); err != nil {
		t.Fatal(err)
	}
	hybridISO, mbr, flipped := newDisk(), newDisk(), slices.Clone(packedDisk())
	copy(hybridISO[32768:], "\x01CD001")
	mbr[450], mbr[512] = 0x83, 0
	flipped[len(flipped)-6] ^= 1
	for words, content := range map[string][]byte{
		"`unxz`":                     []byte("\xfd7zXZ\x00\x00\x04"),
		"`unzstd`":                   {0x28, 0xb5, 0x2f, 0xfd, 4},
		"`bunzip2`":                  []byte("BZh91AY&SY"),
		"a tar archive":              pack(archive.Bytes()),
		"an ISO":                     hybridISO,
		"a web page":                 []byte("\uFEFF<html>\r\n"),
		"a qcow2 image in gzip":      pack(qcow2With(100, 0)),
		"gzip file that was cut":     packedDisk()[:len(packedDisk())-3],
		"invalid checksum":           flipped,
		"invalid header":             slices.Concat(packedDisk(), make([]byte, 512)),
		"only an MBR":                mbr,
		"before the end of its part": newDisk()[:1<<20+512],
		"only 0 bytes":               nil,
		"a backing file":             qcow2With(15, 200),
		"its data in another file":   qcow2With(79, 4),
		"encrypted":                  qcow2With(35, 2),
		"qcow2 file that was cut":    []byte(qcow2Magic),
	} {
		wantRefusal(t, file(t, content), t.TempDir(), words)
	}
	wantRefusal(t, spec.Base{Path: t.TempDir()}, t.TempDir(), "no regular file")
	remote, _ := serve(t, qcow2With(15, 200))
	wantRefusal(t, remote, t.TempDir(), "a backing file")
}

func TestThreeInstallsShareOneDownload(t *testing.T) {
	// The download goes on only once the other two wait for it.
	var waiting, all sync.WaitGroup
	var requests atomic.Int32
	waiting.Add(2)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		waiting.Wait()
		_, _ = w.Write(packedDisk())
	}))
	defer server.Close()
	base, cache := spec.Base{URL: server.URL, SHA256: digestOf(packedDisk())}, t.TempDir()
	for range 3 {
		all.Go(func() {
			image, err := Prepare(t.Context(), base, cache, func(text string) {
				if strings.HasPrefix(text, "waiting") {
					waiting.Done()
				}
			})
			if err != nil || image.SHA256 != base.SHA256 || image.Close() != nil {
				t.Errorf("got %+v, %v", image, err)
			}
		})
	}
	all.Wait()
	if requests.Load() != 1 {
		t.Errorf("it was fetched %d times", requests.Load())
	}
}

func TestADamagedCopyAndWhatAKillLeftAreReplaced(t *testing.T) {
	base, requests := serve(t, packedDisk())
	cache := t.TempDir()
	for _, suffix := range []string{".img", ".img.part", ".ABC.part", "." + digestOf(nil) + ".raw"} {
		write(t, filepath.Join(cache, base.SHA256+suffix), packedDisk()[:99])
	}
	prepare(t, base, cache)
	// The name is what an earlier release's cache has.
	if want := []string{filepath.Join(cache, base.SHA256+".img")}; !slices.Equal(stored(cache), want) || requests.Load() != 1 {
		t.Errorf("after %d downloads it has %v", requests.Load(), stored(cache))
	}
}

func TestAnInterruptedDownloadMayBeTriedAgain(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", "1000000")
		_, _ = w.Write(make([]byte, 2*headSize))
		if r.URL.Path == "/cancelled" {
			cancel()
		}
	}))
	defer server.Close()
	for _, path := range []string{"/broken", "/cancelled"} {
		cache := t.TempDir()
		_, err := Prepare(ctx, spec.Base{URL: server.URL + path, SHA256: digestOf(nil)}, cache, nil)
		if err == nil || errors.Is(err, runtime.ErrRefused) || len(stored(cache)) > 0 {
			t.Errorf("%s gave %v, and left %v", path, err, stored(cache))
		}
	}
}

func TestPruneSparesWhatIsOpenOrKept(t *testing.T) {
	base, _ := serve(t, packedDisk())
	cache := filepath.Join(t.TempDir(), "images")
	prune := func(want []string, keep ...string) {
		t.Helper()
		if err := Prune(cache, keep...); err != nil || !slices.Equal(stored(cache), want) {
			t.Fatalf("it left %v, want %v: %v", stored(cache), want, err)
		}
	}
	prune(nil)
	image := prepare(t, base, cache)
	part, foreign := write(t, image.Path+".part", nil), write(t, cache+"/notes.img", nil)
	prune([]string{image.Path, part, foreign})
	if err := image.Close(); err != nil {
		t.Fatal(err)
	}
	prune([]string{image.Path, foreign}, image.Source)
	prune([]string{foreign})
}

func TestWithoutQEMUImgTheErrorGivesTheCommand(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	base := file(t, qcow2With(100, 0))
	wantRefusal(t, base, t.TempDir(), "qemu-img convert -f qcow2 -O raw "+base.Path)
}

func TestQCOW2IsConvertedOnce(t *testing.T) {
	lab.Docker(t)
	raw, cache := file(t, newDisk()).Path, filepath.Join(t.TempDir(), "nbd:a cache")
	lab.Run(t, "qemu-img", "convert", "-c", "-f", "raw", "-O", "qcow2", raw, raw+".qcow2")
	content, err := os.ReadFile(raw + ".qcow2")
	if err != nil {
		t.Fatal(err)
	}
	remote, requests := serve(t, content)
	for _, base := range []spec.Base{{Path: raw + ".qcow2"}, remote} {
		got := prepare(t, base, cache)
		info, _ := os.Stat(got.Path)
		if got.SHA256 != digestOf(newDisk()) || got.Source != remote.SHA256 || len(stored(cache)) != 1 || requests.Load() != 0 || info.Mode() != 0o600 {
			t.Errorf("got %+v with mode %v, and %v after %d downloads", got, info.Mode(), stored(cache), requests.Load())
		}
	}

	lab.Run(t, "qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", raw, raw+".over")
	wantRefusal(t, spec.Base{Path: raw + ".over"}, cache, "a backing file")
	lab.Run(t, "qemu-img", "create", "-f", "qcow2", "-o", "data_file="+raw+".data", raw+".split", "1M")
	wantRefusal(t, spec.Base{Path: raw + ".split"}, cache, "its data in another file")

	// qemu-img reads what is missing of an unpacked cluster as zeros.
	lab.Run(t, "qemu-img", "convert", "-f", "raw", "-O", "qcow2", raw, raw+".cut")
	lab.Run(t, "truncate", "-s", "-64K", raw+".cut")
	wantRefusal(t, spec.Base{Path: raw + ".cut"}, cache, "cut short")
}

type slowReader struct{ io.Reader }

func (s slowReader) Read(p []byte) (int, error) {
	time.Sleep(time.Second)
	return s.Reader.Read(p[:1])
}

func TestProgressIsOneLineInFiveSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lines []string
		progress := seldom(func(line string) { lines = append(lines, line) })
		_, _ = io.Copy(io.Discard, &meter{from: slowReader{strings.NewReader("0123456789")}, total: 10, progress: progress})
		if want := []string{"verifying its image", "verifying its image: 60%", "verifying its image: 100%"}; !slices.Equal(lines, want) {
			t.Errorf("got %q, want %q", lines, want)
		}
	})
}
