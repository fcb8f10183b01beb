package libvirt

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	virt "github.com/digitalocean/go-libvirt"
	"libvirt.org/go/libvirtxml"

	"refit/internal/wait"
	"refit/runtime"
)

var _ runtime.Examiner = (*driver)(nil)

func (d *driver) Examine(ctx context.Context, exam runtime.Exam) ([]runtime.Finding, error) {
	return ask(ctx, d, func(e *engine) ([]runtime.Finding, error) {
		own, err := e.ConnectGetLibVersion()
		if err != nil {
			return nil, err
		}
		emulator, err := e.ConnectGetVersion()
		if err != nil {
			return []runtime.Finding{{
				Check: runtime.CheckEngine, Verdict: runtime.Failure, Text: fmt.Sprintf("libvirt %s finds no QEMU: %v", dotted(own), err),
				Fix: "install qemu-system-x86, or qemu-kvm, and restart libvirtd or virtqemud",
			}}, nil
		}
		findings := []runtime.Finding{{Check: runtime.CheckEngine, Verdict: runtime.Fine, Text: fmt.Sprintf("libvirt %s with QEMU %s", dotted(own), dotted(emulator))}}
		if os.Geteuid() != 0 {
			findings = append(findings, runtime.Finding{
				Check: runtime.CheckPermissions, Verdict: runtime.Failure, Text: "VMs need refit to run as root", Fix: "run it with sudo, or as the systemd unit",
			})
		}
		acceleration, kvmErr := e.examineKVM(ctx)
		storage, storageErr := e.examinePools(exam)
		strangers, listErr := e.strangers(exam)
		return slices.Concat(findings, acceleration, storage, strangers), errors.Join(kvmErr, storageErr, listErr)
	})
}

func dotted(version uint64) string {
	return fmt.Sprintf("%d.%d.%d", version/1_000_000, version/1000%1000, version%1000)
}

func (e *engine) examinePools(exam runtime.Exam) (findings []runtime.Finding, err error) {
	pools, err := e.pools()
	for _, p := range pools {
		findings = append(findings, runtime.ExamineSpace("the pool "+p.Name, p.folder, "free some; a guest is paused when its disk cannot grow"))
		files, listErr := filesIn(p.folder, dataPrefix(e.site))
		if !errors.Is(listErr, fs.ErrPermission) { // then there is a finding about root
			err = errors.Join(err, listErr)
		}
		for _, file := range files {
			if vm := vmOfDisk(strings.TrimPrefix(filepath.Base(file), dataPrefix(e.site))); vm != "" && exam.Declared != nil && !exam.Declared[vm] {
				findings = append(findings, runtime.Finding{
					Check: runtime.CheckOrphans, Verdict: runtime.Warning,
					Text: fmt.Sprintf("a disk is left of the VM %s, which the directory lacks: %s", vm, file),
					Fix: fmt.Sprintf("if it is not to come back, run `virsh vol-delete --pool %s %s` once it has been removed",
						runtime.ShellWord(p.Name), runtime.ShellWord(filepath.Base(file))),
				})
			}
		}
	}
	return findings, err
}

// vmOfDisk returns the VM that a volume belongs to, or "" for a base. It takes the volume's name after the
// site's prefix. Only a VM's name can have a dot.
func vmOfDisk(name string) string {
	name, isDisk := strings.CutSuffix(name, ".qcow2")
	if i := strings.LastIndex(name, "."); isDisk && i >= 0 && strings.HasPrefix(name[i:], ".disk") {
		return name[:i]
	}
	return ""
}

func (e *engine) strangers(exam runtime.Exam) ([]runtime.Finding, error) {
	all, _, err := e.ConnectListAllDomains(1, 0)
	bySite := map[string][]string{}
	for _, dom := range all {
		d, readErr := e.read(dom)
		err = errors.Join(err, unlessGone(readErr))
		if owner := (engine{site: runtime.Site{Name: d.label.Site}}); d.label.Site != "" && owner.owns(d) {
			bySite[d.label.Site] = append(bySite[d.label.Site], d.Name)
		}
	}
	return exam.Strangers("VMs", bySite), err
}

// trialTimeout bounds a trial guest. It is hundreds of times what firmware needs under KVM.
const trialTimeout = 10 * time.Second

// examineKVM tests KVM with a trial guest, as a domain can count as running and never execute.
func (e *engine) examineKVM(ctx context.Context) ([]runtime.Finding, error) {
	obstacle, err := e.kvmObstacle()
	if err != nil {
		return nil, err
	}
	finding := runtime.Finding{Check: runtime.CheckKVM, Verdict: runtime.Fine, Text: "a trial guest ran its firmware under KVM"}
	if obstacle != "" {
		finding.Verdict, finding.Text = runtime.Warning, "VMs are emulated, which is slow, as "+obstacle
		finding.Fix = "enable virtualisation in the firmware, or nested virtualisation in the hypervisor above, and load kvm_intel or kvm_amd"
	} else if err := e.tryGuest(ctx, kvm, 0, trialTimeout); err != nil && ctx.Err() != nil {
		return nil, err // a slow libvirt says nothing against KVM
	} else if err != nil {
		finding.Verdict, finding.Text = runtime.Failure, "libvirt offers KVM, but a trial guest failed: "+err.Error()
		finding.Fix = "write `virt_type: qemu`, as `auto` would choose kvm; see `dmesg`, and the nested virtualisation of any hypervisor above"
	}
	return []runtime.Finding{finding}, nil
}

var errNeverRan = errors.New("it counted as running, but its firmware's clock never ticked")

// tryGuest boots a domain without disks or links, which libvirt ends with this connection at the latest.
func (e *engine) tryGuest(ctx context.Context, virtType string, flags virt.DomainCreateFlags, timeout time.Duration) error {
	// The BIOS counts timer interrupts here, which takes a guest that executes.
	const ticksAddress, ticksSize = 0x46c, 4
	text, err := (&libvirtxml.Domain{
		Type: virtType, Name: "refit-doctor-" + strings.ToLower(rand.Text()[:8]),
		Memory:  &libvirtxml.DomainMemory{Value: 32, Unit: "MiB"},
		OS:      &libvirtxml.DomainOS{Type: &libvirtxml.DomainOSType{Type: "hvm", Arch: arch}},
		Devices: &libvirtxml.DomainDeviceList{MemBalloon: &libvirtxml.DomainMemBalloon{Model: "none"}},
	}).Marshal()
	if err != nil {
		return err
	}
	dom, err := e.DomainCreateXML(text, virt.DomainStartAutodestroy|flags)
	if err != nil {
		return err
	}
	defer func() { _ = e.DomainDestroy(dom) }() // or else the end of the connection does it

	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var last []byte
	for changes := 0; wait.Sleep(ctx, pollEvery); {
		ticks, err := e.DomainMemoryPeek(dom, ticksAddress, ticksSize, virt.MemoryPhysical)
		if err != nil {
			return err
		}
		if last != nil && !bytes.Equal(ticks, last) {
			changes++
		}
		if last = ticks; changes == 2 { // the first may be no more than the firmware setting it
			return nil
		}
	}
	return errNeverRan
}
