package libvirt

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"strings"
	"time"

	virt "github.com/digitalocean/go-libvirt"

	"refit/runtime"
	"refit/runtime/internal/ownership"
)

const (
	namespace = "urn:refit:instance"
	format    = 1
	// spareMark is in the name of a spare domain. It cannot occur in a workload's name.
	spareMark = "+spare-"
)

// label is a domain's metadata.
type label struct {
	XMLName   xml.Name `xml:"instance"`
	Namespace string   `xml:"xmlns,attr"`
	Format    int      `xml:"format,attr"`
	Site      string   `xml:"site,attr"`
	Name      string   `xml:"name,attr"`
	Hash      string   `xml:"hash,attr"`
	ID        string   `xml:"id,attr"`
	Details   details  `xml:",chardata"`
}

// details are the rest of the label. They are stored as JSON, which unlike XML can hold any text.
type details struct {
	Facts  runtime.Facts `json:"facts,omitempty"`
	Claims []string      `json:"claims,omitempty"`
	// UUID is the one that it runs under; a spare has another.
	UUID  string        `json:"uuid"`
	Grace time.Duration `json:"grace"`
	// Addresses are the fixed ones. DHCP is set if there are others to ask libvirt for.
	Addresses []string `json:"addresses,omitempty"`
	DHCP      bool     `json:"dhcp,omitempty"`
	// NoAutostart leaves the start at boot to refit.
	NoAutostart bool `json:"no_autostart,omitempty"`
	// Disks maps each disk's path to the size that it is to be grown to, or 0.
	Disks map[string]int64 `json:"disks,omitempty"`
}

type plainDetails details

func (d details) MarshalText() ([]byte, error) { return json.Marshal(plainDetails(d)) }

func (d *details) UnmarshalText(text []byte) error { return json.Unmarshal(text, (*plainDetails)(d)) }

// domain is one of libvirt's, with its label if it has one.
type domain struct {
	virt.Domain
	label label
}

func domainName(site runtime.Site, workload string) string { return site.Name + "-" + workload }

func (d domain) isSpare() bool { return strings.Contains(d.Name, spareMark) }

// read gives the label of what runs, even if the domain has been redefined since.
func (e *engine) read(dom virt.Domain) (domain, error) {
	d := domain{Domain: dom}
	text, err := e.DomainGetMetadata(dom, int32(virt.DomainMetadataElement), virt.OptString{namespace}, virt.DomainAffectCurrent)
	if hasCode(err, virt.ErrNoDomainMetadata) {
		return d, nil
	} else if err != nil {
		return d, err
	}
	if xml.Unmarshal([]byte(text), &d.label) != nil {
		d.label.Format = 0 // whose it is has been read by then
	}
	return d, nil
}

// owns reports whether the domain is the site's. It checks the name too, since a clone inherits the label.
func (e *engine) owns(d domain) bool {
	name, _, _ := strings.Cut(d.Name, spareMark)
	return d.label.Site == e.site.Name && name == domainName(e.site, d.label.Name)
}

// belongsTo completes a sentence about a domain that is in a workload's way.
func (e *engine) belongsTo(d domain) string {
	if e.owns(d) {
		return "is the VM " + d.label.Name
	}
	return ownership.Foreign(e.site.Name, d.label.Site)
}

// domains returns the site's own: those of one workload, or for "" all.
func (e *engine) domains(workload string) ([]domain, error) {
	all, _, err := e.ConnectListAllDomains(1, 0)
	if err != nil {
		return nil, err
	}
	var ours []domain
	for _, dom := range all {
		if !strings.HasPrefix(dom.Name, domainName(e.site, workload)) {
			continue
		}
		d, err := e.read(dom)
		if unlessGone(err) != nil {
			return nil, err
		}
		if e.owns(d) && (workload == "" || d.label.Name == workload) {
			ours = append(ours, d)
		}
	}
	return ours, nil
}

// find returns the instance's domain, or nil if it is gone or is not the site's.
func (e *engine) find(inst runtime.Instance) (*domain, error) {
	domains, err := e.domains(inst.Name)
	for _, d := range domains {
		if d.label.ID == inst.ID {
			return &d, nil
		}
	}
	return nil, err
}

// predecessor returns the domain that a workload runs in, or nil. Another owner's of that name is an error.
func (e *engine) predecessor(workload string) (*domain, error) {
	dom, err := e.DomainLookupByName(domainName(e.site, workload))
	if err != nil {
		return nil, unlessGone(err)
	}
	d, err := e.read(dom)
	switch {
	case err != nil:
		return nil, unlessGone(err)
	case !e.owns(d):
		return nil, fmt.Errorf("domain %s exists and %s; remove or rename it, rename this VM, or see `refit deploy --help` for --adopt", d.Name, e.belongsTo(d))
	}
	return &d, nil
}
