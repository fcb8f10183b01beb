package installer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"refit/internal/wait"
)

const (
	pollInterval = 250 * time.Millisecond
	// portLimit is how long the boot port may take to appear, and settleLimit how long devices may keep changing.
	portLimit   = time.Minute
	settleLimit = 4 * time.Minute
	// A disk that is missing is waited for this many times the settle time, and no longer than settleLimit.
	missingDiskFactor = 12
	// labelLimit is how long the search for other seeds may take. A broken data disk must not hold up an install.
	labelLimit = 5 * time.Second
)

// errListed ends a List. The inventory was its whole result, so the host awaits no other report.
var errListed = errors.New("listed")

// kernel is what the installer does to the server, apart from reading.
type kernel interface {
	loadModules(ctx context.Context, aliases []string) error
	// connect gives the port with that name its address, and brings it up.
	connect(port string, s settings) error
	openForWriting(path string) (device, error)
	print(line string)
}

// installer is the server's end of one boot.
type installer struct {
	settings
	kernel kernel
	sys    sysfs
	dev    string
	client client

	// seen has the devices whose modules were asked for.
	seen    map[string]bool
	written atomic.Int64
}

// run does the boot's job and reports on it. When it returns, the server is to be powered off.
func (in *installer) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// The work may hang in the kernel, so it is not waited for once the host has gone.
	ended := make(chan error, 2)
	go func() { ended <- recovered(func() error { return in.heartbeat(ctx) }) }()
	go func() { ended <- recovered(func() error { return in.workAndReport(ctx) }) }()
	return <-ended
}

// recovered turns a panic into an error, as the end of pid 1 would leave the server hanging.
func recovered(f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	return f()
}

// heartbeat returns when the host has not answered for too long. Until then, a write that has begun can be finished.
func (in *installer) heartbeat(ctx context.Context) error {
	for answered := time.Now(); wait.Sleep(ctx, heartbeatInterval); {
		err := in.client.post(ctx, pathProgress, progress{Written: in.written.Load()}, nil)
		if err == nil {
			answered = time.Now()
		} else if time.Since(answered) >= patience {
			return fmt.Errorf("%w for %s: %w", errNoHost, patience, err)
		}
	}
	return ctx.Err()
}

func (in *installer) workAndReport(ctx context.Context) error {
	if err := in.joinNetwork(ctx); err != nil {
		return err
	}
	// A write may have begun, unless the work returns to say otherwise.
	result := outcome{Touched: true}
	err := recovered(func() (err error) {
		result, err = in.work(ctx)
		return err
	})
	if errors.Is(err, errListed) {
		return nil
	}
	if err != nil {
		result.Cause, result.Text = causeOf(err), err.Error()
	}
	return cmp.Or(err, retry(ctx, func() error { return in.client.post(ctx, pathDone, result, nil) }))
}

// say puts a line on the console, and tries once to tell the host.
func (in *installer) say(ctx context.Context, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	in.kernel.print(text)
	_ = in.client.post(ctx, pathProgress, progress{Text: text}, nil) // the heartbeat finds out if the host has gone
}

// loadDrivers loads the modules for the devices that have appeared, and reports whether there were any.
func (in *installer) loadDrivers(ctx context.Context) bool {
	aliases := in.sys.newAliases(in.seen)
	if len(aliases) == 0 {
		return false
	}
	if err := in.kernel.loadModules(ctx, aliases); err != nil {
		in.say(ctx, "cannot load drivers: %v", err)
	}
	return true
}

// joinNetwork returns once the host has answered. A switch may block the port for most of a minute.
func (in *installer) joinNetwork(ctx context.Context) error {
	for lastDevice := time.Now(); ; {
		if in.loadDrivers(ctx) {
			lastDevice = time.Now()
		}
		ports := in.sys.names("class/net")
		if i := slices.IndexFunc(ports, func(name string) bool { return in.sys.read("class/net", name, "address") == in.mac.String() }); i >= 0 {
			if err := in.kernel.connect(ports[i], in.settings); err != nil {
				return fmt.Errorf("setting up the port %s: %w", ports[i], err)
			}
			in.kernel.print(fmt.Sprintf("calling refit at %s from %s on %s", in.host, in.address, ports[i]))
			return retry(ctx, func() error {
				return in.client.post(ctx, pathProgress, progress{Text: "the installer has started, and is looking for disks"}, nil)
			})
		}
		if time.Since(lastDevice) >= portLimit || !wait.Sleep(ctx, pollInterval) {
			return fmt.Errorf("no port has the MAC %s, so the initrd may lack its driver or firmware; found %s", in.mac, list(in.sys.inventory().MACs))
		}
	}
}

// settledInventory waits until no device has come or gone for the settle time.
func (in *installer) settledInventory(ctx context.Context) (inventory, error) {
	var disks []string
	for start, changed := time.Now(), time.Now(); time.Since(start) < settleLimit; {
		before := disks
		loaded := in.loadDrivers(ctx)
		if disks = in.sys.names("block"); loaded || in.sys.probing() || !slices.Equal(disks, before) {
			changed = time.Now()
		} else if time.Since(changed) >= in.settle {
			return in.sys.inventory(), nil
		}
		if !wait.Sleep(ctx, pollInterval) {
			return inventory{}, ctx.Err()
		}
	}
	return inventory{}, fmt.Errorf("devices were still coming or going after %s; found %s", settleLimit, listDisks(in.sys.disks()))
}

// markSeeds sets HasSeed on those disks that answer in time.
func (in *installer) markSeeds(disks []disk) {
	type answer struct {
		index   int
		hasSeed bool
	}
	answers, timeout := make(chan answer, len(disks)), time.After(labelLimit)
	for i, d := range disks {
		go func() { answers <- answer{i, in.sys.hasSeed(in.dev, d.Name)} }()
	}
	for range disks {
		select {
		case a := <-answers:
			disks[a.index].HasSeed = a.hasSeed
		case <-timeout:
			return
		}
	}
}

// askForJob reports the inventory until the host has decided, and returns the one that it decided on.
func (in *installer) askForJob(ctx context.Context) (job, inventory, error) {
	for start := time.Now(); ; {
		found, err := in.settledInventory(ctx)
		if err != nil {
			return job{}, found, err
		}
		in.markSeeds(found.Disks)
		found.Final = time.Since(start) >= min(missingDiskFactor*in.settle, settleLimit)
		var j job
		err = retry(ctx, func() error { return in.client.post(ctx, pathInventory, found, &j) })
		if err != nil || j.Action != lookAgain || found.Final {
			return j, found, err
		}
	}
}

func (in *installer) work(ctx context.Context) (outcome, error) {
	j, reported, err := in.askForJob(ctx)
	if err != nil || j.Action == List {
		return outcome{}, cmp.Or(err, errListed)
	}
	install, err := j.validate()
	if err != nil {
		return outcome{}, err
	}
	target, err := chooseDisk(j, reported)
	if err != nil {
		return outcome{}, err
	}
	seed, err := in.fetchSeed(ctx, j)
	if err != nil {
		return outcome{}, err
	}
	if err := in.checkAgain(j, target); err != nil {
		return outcome{}, err
	}
	device, err := in.kernel.openForWriting(devicePath(in.dev, target.Name))
	if err != nil {
		return outcome{}, fmt.Errorf("%w: %s: %w", ErrUnusableDisk, target, err)
	}
	w := &writer{device: device, disk: target}
	kept, err := in.write(ctx, w, j, install, seed)
	if closeErr := device.Close(); err == nil && closeErr != nil {
		err = w.failed(closeErr)
	}
	return outcome{Touched: w.touched, ImageKept: kept}, err
}

// checkAgain makes sure that the job still leads to that disk, and to no other.
func (in *installer) checkAgain(j job, target disk) error {
	now, err := chooseDisk(j, in.sys.inventory())
	if err == nil && (now.Disk != target.Disk || now.SectorSize != target.SectorSize) {
		return fmt.Errorf("%w: %s has turned into %s", ErrUnusableDisk, target, now)
	}
	return err
}

func (in *installer) fetchSeed(ctx context.Context, j job) ([]byte, error) {
	file := in.client.download(ctx, pathSeed)
	defer file.Close()
	seed, err := io.ReadAll(io.LimitReader(file, MaxSeedSize))
	if err != nil {
		return nil, fmt.Errorf("fetching the seed: %w", err)
	}
	if digestOf(seed) != j.SeedSHA256 {
		return nil, errors.New("the seed was damaged on its way")
	}
	return seed, nil
}

// write does the job on the open disk, and reports whether an image that was ordered was there already.
func (in *installer) write(ctx context.Context, w *writer, j job, install uuid.UUID, seed []byte) (kept bool, err error) {
	head, err := w.readHead()
	if err != nil {
		return false, err
	}
	place, err := findSeed(head, w.disk, install)
	if j.Action == WriteImage && errors.Is(err, ErrNotThisInstall) {
		return false, in.writeImage(ctx, w, j, install, seed)
	}
	if err != nil {
		return false, err
	}
	if kept = j.Action == WriteImage; kept {
		in.say(ctx, "%s holds this install already, so the image is not written again", w.disk)
	}
	in.say(ctx, "writing the seed to %s", w.disk)
	if err := in.checkAgain(j, w.disk); err != nil {
		return kept, err
	}
	return kept, w.replace(place, seed)
}

func (in *installer) writeImage(ctx context.Context, w *writer, j job, install uuid.UUID, seed []byte) error {
	file := in.client.download(ctx, pathImage)
	defer file.Close()
	image, err := openImage(file, j.Gzip, j.ImageSize)
	if err != nil {
		return err
	}
	plan, err := planInstall(image.imageTable, w.disk, install)
	if err != nil {
		return err
	}
	in.say(ctx, "erasing %s and writing the image", w.disk)
	if err := in.checkAgain(j, w.disk); err != nil {
		return err
	}
	return w.install(plan, image, j.ImageSHA256, seed, in.written.Store)
}
