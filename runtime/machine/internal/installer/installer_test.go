package installer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/diskfs/go-diskfs/partition/gpt"
)

// seedPlace is where the seed belongs on the rig's disk.
var seedPlace = extent{4 * mib, MaxSeedSize}

var errCable = errors.New("no carrier")

func (r *rig) wantInstall() {
	r.Helper()
	table, err := gpt.Read(r.disk(), 512, 512)
	check(r, err)
	check(r, table.Verify(r.disk(), diskSize))
	seed := table.Partitions[len(table.Partitions)-1]
	if seed.Index != 64 || !strings.EqualFold(seed.GUID, installID) || seed.Type != gpt.LinuxFilesystem ||
		(extent{seed.GetStart(), seed.GetSize()}) != seedPlace || table.LastDataSector() != diskSize/512-34 {
		r.Errorf("the seed's partition is %+v, and the last usable sector %d", seed, table.LastDataSector())
	}
	const entries, seedEntry = 1024, 1024 + 63*128
	for _, same := range [][2]int64{{0, mbrRecords}, {512 + 56, 512 + 72}, {entries, seedEntry}, {seedEntry + 128, imageSize}} {
		if !bytes.Equal(r.read(same[0], same[1]-same[0]), r.image[same[0]:same[1]]) {
			r.Errorf("the bytes %d are not the image's", same)
		}
	}
	if !bytes.Equal(r.read(entries, 128*128), r.read(diskSize-33*512, 128*128)) {
		r.Error("the backup has other entries")
	}
	if covered := le.Uint32(r.read(mbrRecords+12, 4)); covered != diskSize/512-1 {
		r.Errorf("the protective MBR covers %d sectors", covered)
	}
	if got := r.read(seedPlace.start, int64(len(r.order.Seed))); !bytes.Equal(got, r.order.Seed) {
		r.Errorf("the seed is %q", got)
	}
}

// preinstall puts the install's table on the disk, which is all that a later order goes by.
func (r *rig) preinstall() {
	plan, err := planFor(r.image, diskSize)
	check(r, err)
	r.overwrite(0, plan.primary)
}

// preinstallSmall gives the seed one sector, which is quick to write.
func (r *rig) preinstallSmall() {
	r.preinstall()
	r.overwrite(0, edited(r, r.read(0, mib), func(t *table) { t.entries[63].Last = t.entries[63].First }))
}

func TestInstallLeavesNoTableOrAWholeInstallAtEveryStep(t *testing.T) {
	withRig(t, func(r *rig) {
		r.overwrite(0, r.image) // an older system
		r.overwrite(diskSize-mib/2, []byte("old RAID metadata"))
		hasTable := func() bool { return hasMBR(r.read(0, 512)) || string(r.read(512, 8)) == gptSignature }
		var unsynced, writes int
		backupWritten := false
		r.onDisk = func(op operation) error {
			switch op.name {
			case "sync":
				unsynced = 0
			case "write":
				isTable := op.size < mib && (op.start == 0 || op.end() == diskSize)
				if (isTable || writes == 1) && unsynced > 0 {
					r.Errorf("%v may reach the disk before an earlier write", op)
				}
				if writes > 0 && hasTable() || backupWritten && !isTable || op.start == 0 && isTable && !backupWritten {
					r.Errorf("%v comes out of order", op)
				}
				backupWritten = backupWritten || isTable
				unsynced, writes = unsynced+1, writes+1
			}
			return nil
		}
		result := r.mustBoot()
		r.wantInstall()
		if unsynced > 0 || result.Untouched || result.ImageKept || !slices.Equal(r.opened, []string{"vdb"}) {
			r.Errorf("%d writes are not synced, the result is %+v, and it opened %q", unsynced, result, r.opened)
		}
		if r.read(diskSize-mib/2, 1)[0] != 0 {
			r.Error("the disk's end was not erased")
		}
	})
}

func TestInstallOfGzipOutlastsABadNetworkAndASlowDisk(t *testing.T) {
	withRig(t, func(r *rig) {
		r.useGzip()
		orders, start := 0, time.Now()
		r.beforeWrite = func() error { orders++; return nil }
		r.onDisk = func(op operation) error {
			if op.name == "write" && op.start >= mib && op.start < imageSize {
				time.Sleep(stallLimit * 2 / 3)
			}
			return nil
		}
		var mu sync.Mutex
		tries := map[string]int{}
		r.onRequest = func(request *http.Request, serve func() *http.Response) (*http.Response, error) {
			mu.Lock()
			defer mu.Unlock()
			path := request.URL.Path
			tries[path]++
			if time.Since(start) < 55*time.Second || path == pathDone && tries[path] < 3 {
				return nil, errCable
			}
			response := serve()
			if path == pathInventory && tries[path] == 1 {
				return nil, errCable
			}
			if path == pathImage && tries[path] < 3 {
				rest := iotest.ErrReader(io.ErrUnexpectedEOF)
				if tries[path] == 2 {
					rest = hanging{request}
				}
				response.Body = io.NopCloser(io.MultiReader(io.LimitReader(response.Body, mib+333), rest))
			}
			return response, nil
		}
		r.mustBoot()
		r.wantInstall()
		r.wantReport("wrote 2MiB of 3MiB")
		if orders != 1 || tries[pathImage] != 3 {
			r.Errorf("BeforeWrite was called %d times, and the image asked for %d times", orders, tries[pathImage])
		}
	})
}

type hanging struct{ *http.Request }

func (h hanging) Read([]byte) (int, error) {
	<-h.Context().Done()
	return 0, h.Context().Err()
}

func TestAnInstalledDiskGetsOnlyTheSeed(t *testing.T) {
	for _, action := range []Action{WriteSeed, WriteImage} {
		withRig(t, func(r *rig) {
			r.preinstall()
			secrets := []int64{seedPlace.start + int64(len(r.order.Seed)), seedPlace.start + 5*mib, seedPlace.end() - 1}
			for _, at := range secrets {
				r.overwrite(at, []byte("s"))
			}
			r.order.Action = action
			result := r.mustBoot()
			for _, op := range r.operations {
				if op.name == "write" && (op.start < seedPlace.start || op.end() > seedPlace.end()) {
					r.Errorf("%s wrote outside the seed: %v", action, op)
				}
			}
			if !bytes.HasPrefix(r.read(seedPlace.start, 512), r.order.Seed) || slices.ContainsFunc(secrets, func(at int64) bool { return r.read(at, 1)[0] != 0 }) {
				r.Errorf("%s did not replace the whole seed", action)
			}
			if result.ImageKept != (action == WriteImage) {
				r.Errorf("%s gives %+v", action, result)
			}
			if action == WriteImage {
				r.wantReport("the image is not written again")
			}
		})
	}
}

func TestRefusalsWriteNothing(t *testing.T) {
	errRecord := errors.New("the record cannot be stored")
	// A host that orders the wrong thing shows that the installer checks for itself.
	misorder := func(from, to string) func(*rig) {
		return func(r *rig) {
			r.editBody(pathInventory, func(b []byte) []byte { return bytes.Replace(b, []byte(from), []byte(to), 1) })
		}
	}
	meanwhile := func(path string, change func(*rig)) func(*rig) {
		return func(r *rig) { r.editBody(path, func(b []byte) []byte { change(r); return b }) }
	}
	twin := func(r *rig) { r.addDisk("sda", "BOOT1", diskSize) }
	for name, c := range map[string]struct {
		prepare func(r *rig)
		ordered bool
		cause   error
		text    string
	}{
		"another UUID":   {func(r *rig) { r.order.UUID = otherID }, false, ErrWrongMachine, serverUUID},
		"another MAC":    {func(r *rig) { r.order.MAC = "52:54:00:00:00:02" }, false, ErrWrongMachine, "found " + serverMAC},
		"another serial": {func(r *rig) { r.order.Serial = "BOOT" }, false, ErrNoSuchDisk, `vda (serial "DATA", 37MiB), vdb (serial "BOOT1"`},
		"two disks":      {twin, false, ErrSeveralDisks, "sda"},
		"a twin that comes while devices settle": {func(r *rig) {
			time.AfterFunc(900*time.Millisecond, func() { r.addDisk("sdx", "OTHER", diskSize) })
			time.AfterFunc(1700*time.Millisecond, func() { twin(r) })
		}, false, ErrSeveralDisks, "sda"},
		"a twin behind a slow NVMe controller": {func(r *rig) {
			put(r, r.dir+"/sys/class/nvme/nvme0/state", "connecting\n")
			time.AfterFunc(4100*time.Millisecond, func() { twin(r); put(r, r.dir+"/sys/class/nvme/nvme0/state", "live\n") })
		}, false, ErrSeveralDisks, "sda"},
		"a twin behind two drivers": {func(r *rig) {
			put(r, r.dir+"/sys/bus/pci/devices/0/uevent", "PCI_CLASS=10700\nMODALIAS=pci:hba\n")
			r.onModules = func(aliases []string) {
				if slices.Equal(aliases, []string{"scsi:disk"}) {
					twin(r)
				}
				put(r, r.dir+"/sys/bus/scsi/devices/0/uevent", "MODALIAS=scsi:disk\nDEVTYPE=scsi_device\n")
			}
		}, false, ErrSeveralDisks, "sda"},
		"read-only":         {func(r *rig) { put(r, r.dir+"/sys/block/vdb/ro", "1\n") }, false, ErrUnusableDisk, "read-only"},
		"too small":         {func(r *rig) { r.addDisk("vdb", "BOOT1", 35*mib) }, false, ErrDiskTooSmall, "need 36 MiB"},
		"4K sectors":        {func(r *rig) { put(r, r.dir+"/sys/block/vdb/queue/logical_block_size", "4096\n") }, false, ErrUnusableDisk, "4096"},
		"BeforeWrite fails": {func(r *rig) { r.beforeWrite = func() error { return errRecord } }, false, errRecord, ""},

		"an order for another UUID":   {misorder(serverUUID, otherID), true, ErrWrongMachine, otherID},
		"an order for another MAC":    {misorder(serverMAC, "52:54:00:00:00:02"), true, ErrWrongMachine, "00:02"},
		"an order for another serial": {misorder("BOOT1", "BOOT2"), true, ErrNoSuchDisk, "BOOT2"},
		"an unknown order":            {misorder(string(WriteImage), "wipe"), true, ErrFailed, "wipe"},
		"an order for too much":       {misorder(fmt.Sprint(imageSize), fmt.Sprint(5*mib)), true, ErrDiskTooSmall, "need 38 MiB"},
		"a twin after the order":      {meanwhile(pathSeed, twin), true, ErrSeveralDisks, "sda"},
		"a twin at the last moment":   {meanwhile(pathImage, twin), true, ErrSeveralDisks, "sda"},
		"disks that change places": {meanwhile(pathSeed, func(r *rig) {
			r.addDisk("vda", "BOOT1", diskSize)
			r.addDisk("vdb", "DATA", diskSize)
		}), true, ErrUnusableDisk, "turned into vda"},
		"a device of another size": {func(r *rig) { check(r, r.disk().Truncate(2*diskSize)) }, true, ErrUnusableDisk, "its device has"},
		"an unreadable disk":       {func(r *rig) { r.onDisk = func(operation) error { return syscall.EIO } }, true, ErrUnusableDisk, "input/output error"},
		"a damaged seed":           {func(r *rig) { r.editBody(pathSeed, bytes.ToUpper) }, true, ErrFailed, "seed was damaged"},
		"a seed for a blank disk":  {func(r *rig) { r.order.Action = WriteSeed }, true, ErrNotThisInstall, "no GPT"},
		"a seed for another install": {func(r *rig) {
			r.preinstall()
			r.order.Action, r.order.Install = WriteSeed, otherID
		}, true, ErrNotThisInstall, otherID},
		"a seed for a shrunk partition": {func(r *rig) {
			r.preinstallSmall()
			r.order.Action, r.order.Seed = WriteSeed, make([]byte, 513)
		}, true, ErrDiskTooSmall, "513 bytes"},
		"an image for an install whose root covers the seed": {func(r *rig) {
			r.preinstall()
			r.overwrite(0, edited(r, r.read(0, mib), func(t *table) { t.entries[14].Last = t.entries[63].First }))
		}, true, ErrUnusableDisk, "overlaps partition 15"},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				ordered := false
				r.beforeWrite = func() error { ordered = true; return nil }
				c.prepare(r)
				result, err := r.boot()
				wantError(r, err, c.cause, c.text)
				r.wantNoWrite(result)
				if ordered != c.ordered || !ordered && r.opened != nil || r.ended == nil || len(result.Inventory.Disks) < 2 {
					r.Errorf("ordered: %t, opened: %q, the installer's end: %v, result: %+v", ordered, r.opened, r.ended, result)
				}
			})
		})
	}
}

func TestListOpensNothingForWriting(t *testing.T) {
	withRig(t, func(r *rig) {
		r.order = Order{Action: List}
		r.beforeWrite = func() error { return errors.New("BeforeWrite was called") }
		result := r.mustBoot()
		want := fmt.Sprintf("{%s [%s] [{vda DATA  %d} {vdb BOOT1  %[3]d}]}", serverUUID, serverMAC, diskSize)
		if got := fmt.Sprint(result.Inventory); got != want || r.opened != nil || !result.Untouched {
			r.Errorf("got %+v and opened %q, want %s", result, r.opened, want)
		}
		for _, r.order = range []Order{{Action: List, UUID: otherID}, {Action: List, MAC: "52:54:00:00:00:02"}} {
			_, err := r.boot()
			wantError(r, err, ErrWrongMachine)
		}
	})
}

func TestALateDiskIsWaitedForAndOtherSeedsAreReported(t *testing.T) {
	withRig(t, func(r *rig) {
		iso := strings.Repeat("\x00", isoDescriptor) + fmt.Sprintf("\x01CD001%34s%-32s", "", "cidata")
		put(r, r.dir+"/sys/block/vda/vda64/partition", "64\n")
		put(r, r.dir+"/dev/vda64", iso)
		r.addDisk("vdc", "FAT", diskSize)
		put(r, r.dir+"/dev/vdc", fmt.Sprintf("%43s%-11s", "", "CIDATA"))
		r.addDisk("vdd", "PLAIN", diskSize)
		r.preinstallSmall()
		r.overwrite(isoDescriptor, []byte(iso[isoDescriptor:]))
		check(r, os.Rename(r.dir+"/sys/block/vdb", r.dir+"/late"))
		time.AfterFunc(8*time.Second, func() { check(r, os.Rename(r.dir+"/late", r.dir+"/sys/block/vdb")) })
		r.mustBoot()
		r.wantReport(`waiting for a disk with the serial "BOOT1"`)
		r.wantReport(`for its seed: vda (serial "DATA", 37MiB), vdc (serial "FAT", 37MiB)` + "\n")
	})
}

func TestABadImageLeavesNoTable(t *testing.T) {
	for text, edit := range map[string]func([]byte) []byte{
		"SHA-256": func(b []byte) []byte { b[2*mib]++; return b },
		"shorter": func(b []byte) []byte { return b[:len(b)-1] },
		"longer":  func(b []byte) []byte { return append(b, 0) },
	} {
		withRig(t, func(r *rig) {
			r.editBody(pathImage, edit)
			result, err := r.boot()
			wantError(r, err, ErrBadImage, text)
			if result.Untouched || !bytes.Equal(r.read(0, mib), make([]byte, mib)) || r.read(diskSize-512, 1)[0] != 0 {
				r.Errorf("%s: the disk has a table, or counts as untouched", text)
			}
		})
	}
}

func TestEveryFailureOfTheDiskCounts(t *testing.T) {
	for _, c := range []struct {
		name string
		nth  int
	}{{"write", 1}, {"write", 3}, {"sync", 1}, {"sync", 3}, {"drop", 1}, {"read", 2}, {"close", 1}} {
		withRig(t, func(r *rig) {
			if c.name == "close" {
				r.preinstallSmall()
			}
			r.onDisk = func(op operation) error {
				if op.name == c.name {
					if c.nth--; c.nth == 0 {
						return syscall.EIO
					}
				}
				return nil
			}
			result, err := r.boot()
			wantError(r, err, ErrWriteFailed, "vdb", "input/output error")
			if result.Untouched {
				r.Errorf("the disk counts as untouched after a failed %s", c.name)
			}
		})
	}
	withRig(t, func(r *rig) {
		r.forgetful = true
		_, err := r.boot()
		wantError(r, err, ErrWriteFailed, "does not give back")
	})
}

func TestAPanicIsReported(t *testing.T) {
	withRig(t, func(r *rig) {
		r.onDisk = func(operation) error { panic("a bug") }
		result, err := r.boot()
		wantError(r, err, ErrFailed, "a bug")
		if result.Untouched {
			r.Error("the disk counts as untouched")
		}
	})
}

func TestBothEndsGiveUp(t *testing.T) {
	t.Run("on a disk that hangs", func(t *testing.T) {
		withRig(t, func(r *rig) {
			r.onDisk = func(op operation) error {
				if op.name == "sync" {
					<-r.Context().Done()
					return syscall.EIO
				}
				return nil
			}
			_, err := r.boot()
			wantError(r, err, ErrWriteFailed, "answers, but has written nothing")
			wantError(r, r.ended, errNoHost)
		})
	})
	t.Run("on a cable that is pulled", func(t *testing.T) {
		withRig(t, func(r *rig) {
			start := time.Now()
			r.onRequest = func(_ *http.Request, serve func() *http.Response) (*http.Response, error) {
				if time.Since(start) > 0 {
					return nil, errCable
				}
				return serve(), nil
			}
			result, err := r.boot()
			wantError(r, err, ErrSilent)
			wantError(r, r.ended, errNoHost, "no carrier")
			r.wantNoWrite(result)
			if took := time.Since(start); took > patience+time.Minute {
				r.Errorf("the installer went on for %s", took)
			}
		})
	})
	t.Run("on a port without a driver", func(t *testing.T) {
		withRig(t, func(r *rig) {
			put(r, r.dir+"/sys/class/net/eth0/address", "52:54:00:00:00:09\n")
			r.newSession()
			r.runInstaller()
			if !strings.Contains(fmt.Sprint(r.ended), "lack its driver or firmware; found 52:54:00:00:00:09") {
				r.Errorf("the installer's end: %v", r.ended)
			}
		})
	})
}
