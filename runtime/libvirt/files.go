package libvirt

import (
	"encoding/xml"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	virt "github.com/digitalocean/go-libvirt"

	"refit/internal/statefile"
	"refit/runtime"
	"refit/runtime/internal/ownership"
	"refit/spec"
)

// A domain's files lie among libvirt's, where QEMU may reach them and a lost state folder harms no guest.
const (
	instanceFolder = "/var/lib/libvirt/refit"
	consoleFolder  = "/var/log/libvirt/qemu"
	// Fedora's and RHEL's SELinux policy lets virtqemud make a socket here, and not in instanceFolder.
	socketFolder = "/var/lib/libvirt/qemu"
	nvramFolder  = "/var/lib/libvirt/qemu/nvram"
)

func seedFile(id string) string    { return filepath.Join(instanceFolder, id+".iso") }
func consoleFile(id string) string { return filepath.Join(consoleFolder, id+".console") }

// socketFile is the proof's socket. A domain that an earlier refit defined has it beside its seed.
func socketFile(id string) string {
	if earlier := filepath.Join(instanceFolder, id+".sock"); exists(earlier) {
		return earlier
	}
	return filepath.Join(socketFolder, id+".sock")
}

// dataPrefix starts the names of the site's disks, bases and NVRAM. A site's name has no dot.
func dataPrefix(site runtime.Site) string { return spec.VolumePrefix + site.Name + "." }

func nvramFile(site runtime.Site, workload string) string {
	return filepath.Join(nvramFolder, dataPrefix(site)+workload+".fd")
}

// sweep deletes the files of a workload's instances, or the site's, that no domain has any longer.
func (e *engine) sweep(workload string) error {
	domains, err := e.domains(workload)
	if err != nil {
		return err
	}
	var errs []error
	var unused []string
	for _, folder := range []string{consoleFolder, instanceFolder, socketFolder} {
		files, err := filesIn(folder, ownership.IDPrefix(e.site.Name, workload))
		errs = append(errs, err)
		for _, file := range files {
			id, _, _ := strings.Cut(filepath.Base(file), ".")
			if !slices.ContainsFunc(domains, func(d domain) bool { return d.label.ID == id }) {
				unused = append(unused, file)
			}
		}
	}
	if len(unused) == 0 {
		return errors.Join(errs...)
	}
	borrowed, err := e.borrowedFiles(domains)
	if err != nil {
		return err
	}
	for _, file := range unused {
		if !slices.Contains(borrowed, file) {
			errs = append(errs, os.RemoveAll(file))
		}
	}
	return errors.Join(errs...)
}

// borrowedFiles lists the seeds without which a clone could not start, or a snapshot of these domains be reverted to.
func (e *engine) borrowedFiles(domains []domain) (files []string, _ error) {
	all, _, err := e.ConnectListAllDomains(1, 0)
	if err != nil {
		return nil, err
	}
	for _, dom := range all {
		d, err := e.read(dom)
		if unlessGone(err) != nil {
			return nil, err
		}
		if d.label.Site == e.site.Name {
			files = append(files, seedFile(d.label.ID))
		}
	}
	for _, d := range domains {
		snapshots, _, err := e.DomainListAllSnapshots(d.Domain, 1, 0)
		if unlessGone(err) != nil {
			return nil, err
		}
		for _, snapshot := range snapshots {
			var described struct {
				Label label `xml:"domain>metadata>instance"`
			}
			text, err := e.DomainSnapshotGetXMLDesc(snapshot, 0)
			if unlessGone(err) != nil && !hasCode(err, virt.ErrNoDomainSnapshot) {
				return nil, err
			}
			_ = xml.Unmarshal([]byte(text), &described) // the ID is read before anything that may be unreadable
			files = append(files, seedFile(described.Label.ID))
		}
	}
	return files, nil
}

func filesIn(folder, prefix string) ([]string, error) {
	entries, err := os.ReadDir(folder)
	var files []string
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			files = append(files, filepath.Join(folder, entry.Name()))
		}
	}
	return files, statefile.IgnoreMissing(err)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
