package installer

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Main returns at once, unless this process is the installer. Then it never returns.
func Main() {
	if len(os.Args) == 0 || os.Args[0] != binaryPath || os.Getpid() != 1 {
		return
	}
	p := bootParameters()
	if !p.asksForInstaller() {
		return
	}
	signal.Ignore(unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGPIPE)
	if err := recovered(func() error { return boot(p) }); err != nil {
		linux{}.print("failed: " + err.Error())
	}
	linux{}.print("powering off")
	for {
		// There is nothing left to sync, and a sync could hang on a dead disk.
		err := unix.Reboot(unix.LINUX_REBOOT_CMD_POWER_OFF)
		linux{}.print(fmt.Sprint("cannot power off: ", err))
		time.Sleep(time.Minute)
	}
}

// bootParameters returns the kernel's command line, if the kernel itself has started this process.
// It returns nil in a container, which has /proc mounted already or is not on an initramfs.
func bootParameters() parameters {
	var root unix.Statfs_t
	if err := unix.Statfs("/", &root); err != nil || uint32(root.Type) != unix.RAMFS_MAGIC && root.Type != unix.TMPFS_MAGIC {
		return nil
	}
	if _, err := os.Lstat("/proc/self"); err == nil || mount("proc", "/proc") != nil {
		return nil
	}
	line, _ := os.ReadFile("/proc/cmdline")
	p := parseCmdline(string(line))
	if !p.asksForInstaller() {
		_ = unix.Unmount("/proc", 0)
	}
	return p
}

func mount(filesystem, at string) error {
	if err := os.MkdirAll(at, 0o755); err != nil {
		return err
	}
	if err := unix.Mount(filesystem, at, filesystem, 0, ""); err != nil {
		return fmt.Errorf("mounting %s: %w", filesystem, err)
	}
	return nil
}

func boot(p parameters) error {
	if err := errors.Join(mount("devtmpfs", "/dev"), mount("sysfs", "/sys"), os.Setenv("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")); err != nil {
		return err
	}
	linux{}.print("started")
	s, err := p.settings()
	if err != nil {
		return err
	}
	transport := &http.Transport{DialContext: (&net.Dialer{Timeout: 5 * time.Second}).DialContext, DisableCompression: true}
	in := &installer{
		settings: s, kernel: linux{}, sys: "/sys", dev: "/dev", seen: map[string]bool{},
		client: client{transport: transport, url: s.url, boot: rand.Text()},
	}
	return in.run(context.Background())
}

// linux is the real kernel.
type linux struct{}

func (linux) loadModules(ctx context.Context, aliases []string) error {
	err := exec.CommandContext(ctx, "modprobe", append([]string{"-qab"}, aliases...)...).Run()
	if errors.As(err, new(*exec.ExitError)) {
		return nil // most devices have no module
	}
	return err
}

func (linux) connect(port string, s settings) error {
	link, err := netlink.LinkByName(port)
	if err != nil {
		return err
	}
	if err := netlink.AddrAdd(link, &netlink.Addr{IPNet: s.address}); err != nil {
		return err
	}
	if err := netlink.LinkSetUp(link); err != nil || s.address.Contains(s.host) {
		return err
	}
	// The host heard this port's broadcasts, so it is on the same link even if it is in another subnet.
	host := &net.IPNet{IP: s.host, Mask: net.CIDRMask(32, 32)}
	return netlink.RouteAdd(&netlink.Route{LinkIndex: link.Attrs().Index, Dst: host, Scope: netlink.SCOPE_LINK})
}

func (linux) openForWriting(path string) (device, error) {
	// O_EXCL fails if the kernel has the disk in use.
	file, err := os.OpenFile(path, os.O_RDWR|unix.O_EXCL, 0)
	if err != nil {
		return nil, err
	}
	return blockDevice{file}, nil
}

// print goes through the kernel's log, which reaches every console, at a level that `quiet` lets through.
func (linux) print(line string) {
	const longest = 200 // characters; the kernel refuses a line of about 1000 bytes
	for text := []rune(printable(line, maxTextLength)); len(text) > 0; text = text[min(len(text), longest):] {
		part := "refit installer: " + string(text[:min(len(text), longest)]) + "\n"
		log, err := os.OpenFile("/dev/kmsg", os.O_WRONLY, 0)
		if err == nil {
			_, err = log.WriteString("<2>" + part)
			log.Close()
		}
		if err != nil {
			fmt.Fprint(os.Stderr, part)
		}
	}
}

type blockDevice struct{ *os.File }

func (d blockDevice) DropCache() error { return unix.IoctlSetInt(int(d.Fd()), unix.BLKFLSBUF, 0) }
