package installer

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/diskfs/go-diskfs/partition/gpt"
)

const (
	serverUUID = "33221100-5544-7766-8899-aabbccddee01"
	serverMAC  = "52:54:00:00:00:01"
	installID  = "aaaaaaaa-1111-4222-8333-444444444444"
	otherID    = "bbbbbbbb-1111-4222-8333-444444444444"

	imageSize = 3 * mib
	diskSize  = 37*mib + 7*512
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, cause error, texts ...string) {
	t.Helper()
	if !errors.Is(err, cause) {
		t.Fatalf("got the error %v, want %v", err, cause)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("the error %q lacks %q", err, text)
		}
	}
}

func put(t testing.TB, path, content string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(content), 0o644))
}

// makeImage returns noise with a table by go-diskfs, which shares no code with the installer.
func makeImage(t testing.TB, sector int, numbers ...int) []byte {
	t.Helper()
	noise := make([]byte, imageSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise[:mib/8])
	for at := mib / 8; at < imageSize; at += mib / 8 {
		copy(noise[at:], noise[at/1024:mib/8])
	}
	clear(noise[mbrRecords:mbrSize])
	path := filepath.Join(t.TempDir(), "image")
	put(t, path, string(noise))
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	check(t, err)
	defer file.Close()
	table := &gpt.Table{LogicalSectorSize: sector, PhysicalSectorSize: sector, ProtectiveMBR: true}
	for i, number := range numbers {
		start := uint64(mib/sector + 2*i)
		table.Partitions = append(table.Partitions, &gpt.Partition{
			Index: number, Start: start, End: start + 1, Type: gpt.LinuxFilesystem, Name: fmt.Sprint("part ", number), Attributes: 1<<60 | 4,
		})
	}
	check(t, table.Write(unsynced{file}, imageSize))
	data, err := os.ReadFile(path)
	check(t, err)
	return data
}

type unsynced struct{ *os.File }

func (unsynced) Sync() error { return nil }

// rig is a server of ordinary files, and the network to its host. It runs in a synctest bubble.
type rig struct {
	*testing.T
	dir   string
	image []byte
	order Order

	// These play faults. Each may be nil.
	beforeWrite func() error
	onDisk      func(op operation) error
	onRequest   func(r *http.Request, serve func() *http.Response) (*http.Response, error)
	onModules   func(aliases []string)
	// forgetful makes the disk lose what it was given, as soon as the cache is dropped.
	forgetful bool

	mu         sync.Mutex
	session    *Session
	opened     []string
	operations []operation
	reports    []string
	// ended is why the installer would have powered off.
	ended error
}

type operation struct {
	name string
	extent
}

func withRig(t *testing.T, test func(r *rig)) {
	if usualImage == nil {
		usualImage = makeImage(t, 512, 1, 15)
		usualFile.SHA256, usualFile.Size = digestOf(usualImage), imageSize
		check(t, os.WriteFile(usualFile.Path, usualImage, 0o644))
	}
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, dir: t.TempDir()}
		put(t, r.dir+"/sys/class/dmi/id/product_uuid", serverUUID+"\n")
		put(t, r.dir+"/sys/class/net/lo/address", "00:00:00:00:00:00\n")
		put(t, r.dir+"/sys/class/net/eth0/address", serverMAC+"\n")
		put(t, r.dir+"/sys/class/net/eth0/device/uevent", "")
		r.addDisk("vda", "DATA", diskSize)
		r.addDisk("vdb", "BOOT1", diskSize)
		r.order = Order{Action: WriteImage, UUID: serverUUID, MAC: serverMAC, Serial: "BOOT1", Install: installID, Seed: []byte("the first seed")}
		r.image = usualImage
		r.order.Image = usualFile
		test(r)
	})
}

// All rigs share one image.
var (
	usualImage []byte
	usualFile  Image
)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "installer")
	if err != nil {
		panic(err)
	}
	usualFile.Path = dir + "/image"
	m.Run()
	_ = os.RemoveAll(dir)
}

func (r *rig) addDisk(name, serial string, size int64) {
	put(r, r.dir+"/dev/"+name, "old data")
	check(r, os.Truncate(r.dir+"/dev/"+name, size))
	for file, content := range map[string]string{
		"serial": serial, "size": fmt.Sprintln(size / 512), "ro": "0\n", "queue/logical_block_size": "512\n", "device/uevent": "",
	} {
		put(r, r.dir+"/new/"+file, content)
	}
	check(r, os.MkdirAll(r.dir+"/sys/block", 0o755))
	check(r, os.RemoveAll(r.dir+"/sys/block/"+name))
	check(r, os.Rename(r.dir+"/new", r.dir+"/sys/block/"+name))
}

// useGzip packs the image in two members.
func (r *rig) useGzip() {
	var packed bytes.Buffer
	for _, member := range [][]byte{r.image[:mib+5], r.image[mib+5:]} {
		w, _ := gzip.NewWriterLevel(&packed, gzip.NoCompression)
		_, err := w.Write(member)
		check(r, errors.Join(err, w.Close()))
	}
	r.order.Image = Image{Path: r.dir + "/image", SHA256: digestOf(packed.Bytes()), Gzip: true, Size: imageSize}
	check(r, os.WriteFile(r.order.Image.Path, packed.Bytes(), 0o644))
}

func (r *rig) newSession() *Session {
	r.Helper()
	session, err := NewSession(r.order, Hooks{BeforeWrite: r.beforeWrite, Report: func(text string) { r.reports = append(r.reports, text) }})
	check(r, err)
	r.Cleanup(session.Close)
	r.session, r.opened, r.operations, r.reports = session, nil, nil, nil
	return session
}

func (r *rig) runInstaller() {
	mac, _ := net.ParseMAC(serverMAC)
	in := &installer{
		settings: settings{mac: mac, settle: time.Second}, kernel: r, sys: sysfs(r.dir + "/sys"), dev: r.dir + "/dev",
		seen: map[string]bool{}, client: client{transport: r, url: "http://host", boot: "first"},
	}
	r.ended = in.run(r.Context())
}

// boot runs both ends until each has ended.
func (r *rig) boot() (Result, error) {
	session := r.newSession()
	var server sync.WaitGroup
	defer synctest.Wait() // for a last heartbeat
	defer server.Wait()
	server.Go(r.runInstaller)
	ctx, cancel := context.WithTimeout(r.Context(), time.Hour)
	defer cancel()
	return session.Wait(ctx)
}

func (r *rig) mustBoot() Result {
	r.Helper()
	result, err := r.boot()
	check(r, errors.Join(err, r.ended))
	return result
}

func (r *rig) RoundTrip(request *http.Request) (*http.Response, error) {
	serve := func() *http.Response {
		w := httptest.NewRecorder()
		if request.URL.Path == pathImage {
			w.Body.Grow(imageSize + mib/8) // growing in steps is slow under the race detector
		}
		r.session.ServeHTTP(w, request)
		return w.Result()
	}
	if r.onRequest != nil {
		return r.onRequest(request, serve)
	}
	return serve(), nil
}

func (r *rig) loadModules(_ context.Context, aliases []string) error {
	if r.onModules != nil {
		r.onModules(aliases)
	}
	return nil
}

func (r *rig) connect(string, settings) error { return nil }
func (r *rig) print(string)                   {}

func (r *rig) openForWriting(path string) (device, error) {
	r.opened = append(r.opened, filepath.Base(path))
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	return fileDisk{file, r}, err
}

type fileDisk struct {
	*os.File
	rig *rig
}

func (d fileDisk) note(name string, at int64, size int) error {
	op := operation{name, extent{at, int64(size)}}
	d.rig.mu.Lock()
	d.rig.operations = append(d.rig.operations, op)
	d.rig.mu.Unlock()
	if d.rig.onDisk != nil {
		return d.rig.onDisk(op)
	}
	return nil
}

func (d fileDisk) WriteAt(p []byte, at int64) (int, error) {
	if err := d.note("write", at, len(p)); err != nil {
		return 0, err
	}
	return d.File.WriteAt(p, at)
}

func (d fileDisk) ReadAt(p []byte, at int64) (int, error) {
	if err := d.note("read", at, len(p)); err != nil {
		return 0, err
	}
	return d.File.ReadAt(p, at)
}

func (d fileDisk) Sync() error  { return d.note("sync", 0, 0) }
func (d fileDisk) Close() error { return errors.Join(d.note("close", 0, 0), d.File.Close()) }

func (d fileDisk) DropCache() error {
	if d.rig.forgetful {
		return errors.Join(d.Truncate(0), d.Truncate(diskSize))
	}
	return d.note("drop", 0, 0)
}

func (r *rig) disk() *os.File {
	file, err := os.OpenFile(r.dir+"/dev/vdb", os.O_RDWR, 0)
	check(r, err)
	r.Cleanup(func() { file.Close() })
	return file
}

func (r *rig) read(at, size int64) []byte {
	data := make([]byte, size)
	_, err := r.disk().ReadAt(data, at)
	check(r, err)
	return data
}

func (r *rig) overwrite(at int64, data []byte) {
	_, err := r.disk().WriteAt(data, at)
	check(r, err)
}

func (r *rig) wantNoWrite(result Result) {
	r.Helper()
	for _, op := range r.operations {
		if op.name == "write" {
			r.Fatalf("it wrote at %d", op.start)
		}
	}
	if !result.Untouched {
		r.Error("the result does not say that the disk is untouched")
	}
}

func (r *rig) wantReport(text string) {
	r.Helper()
	if all := strings.Join(r.reports, "\n"); !strings.Contains(all, text) {
		r.Errorf("no report has %q:\n%s", text, all)
	}
}

// editBody changes what the host answers at one path.
func (r *rig) editBody(path string, edit func([]byte) []byte) {
	r.onRequest = func(request *http.Request, serve func() *http.Response) (*http.Response, error) {
		response := serve()
		if request.URL.Path == path {
			body, _ := io.ReadAll(response.Body)
			response.Body = io.NopCloser(bytes.NewReader(edit(body)))
		}
		return response, nil
	}
}
