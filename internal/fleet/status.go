package fleet

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// Status is the whole fleet at one moment.
type Status struct {
	Site     string       `json:"site"`
	Revision Revision     `json:"revision"`
	Hosts    []HostStatus `json:"hosts"`
	// Slots maps a workload, or Bridges, to the hosts that hold one of its slots.
	Slots map[string][]string `json:"slots"`
	// Problems keep the fleet from the revision, and Notes are the rest that an operator should know.
	Problems []Finding `json:"problems"`
	Notes    []Finding `json:"notes"`
	// Pending is what is still under way. With none, the rollout has ended.
	Pending []Finding `json:"pending"`
	// Waits are those of them in which no host does anything.
	Waits []Finding `json:"-"`

	// expecting is set if a host may be about to go on, with nothing to show for that yet.
	expecting bool
}

// Finding is about a workload, a host, or a workload on a host.
type Finding struct {
	Workload string   `json:"workload,omitempty"`
	Host     string   `json:"host,omitempty"`
	Text     string   `json:"text"`
	Output   []string `json:"output,omitempty"`
}

// HostStatus is what a host last said, and when.
type HostStatus struct {
	Name string `json:"name"`
	// Contact is "connected", "silent", "fenced" or "never".
	Contact     string    `json:"contact"`
	LastContact time.Time `json:"last_contact,omitzero"`
	// InSync is set if it is connected, and has nothing left to do for the head.
	InSync     bool  `json:"in_sync"`
	Drained    bool  `json:"drained,omitempty"`
	Revision   int   `json:"revision"`
	FreeMemory int64 `json:"free_memory"`
	Workloads  []Row `json:"workloads"`
}

// Connected is the Contact of a host whose agent is in touch.
const Connected = "connected"

func (f *Fleet) overview(ctx context.Context) (*overview, error) {
	m, err := f.read(ctx, hostFolder)
	if err != nil {
		return nil, err
	}
	o := &overview{mirror: m}
	_, err = o.refresh(ctx)
	return o, err
}

// Status changes nothing.
func (f *Fleet) Status(ctx context.Context) (Status, error) {
	o, err := f.overview(ctx)
	if err != nil {
		return Status{}, err
	}
	return o.schedule().status(f.Site()), nil
}

// Watch shows the status as it changes, and returns the first with nothing pending, or the last before an error.
func (f *Fleet) Watch(ctx context.Context, show func(Status)) (status Status, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	m, err := f.follow(ctx, hostFolder)
	const linger = 3 * time.Second
	var alarm <-chan time.Time
	var calm time.Time
	for o := (&overview{mirror: m}); err == nil; err = o.await(ctx, alarm) {
		if _, err := o.refresh(ctx); err != nil {
			return status, err
		}
		status = o.schedule().status(f.Site())
		if show(status); len(status.Pending) > 0 {
			calm, alarm = time.Time{}, nil
			continue
		}
		if calm = cmp.Or(calm, time.Now()); !status.expecting || time.Since(calm) >= linger {
			return status, nil
		}
		alarm = time.After(linger - time.Since(calm))
	}
	return status, err
}

func (s schedule) status(site string) Status {
	status := Status{
		Site: site, Revision: s.head.value, Hosts: []HostStatus{}, Slots: map[string][]string{},
		Problems: []Finding{}, Notes: []Finding{}, Pending: []Finding{},
	}
	for _, name := range s.hostNames() {
		report, last := s.reports[name].value, s.contacts[name].value
		busy := slices.ContainsFunc(report.Rows, func(row Row) bool { return row.Progress != Done })
		status.Hosts = append(status.Hosts, HostStatus{
			InSync: s.current(name) && !busy && report.Error == "",
			Name:   name, Contact: s.contactWith(name), LastContact: last.Time, Drained: s.drained(name),
			Revision: report.Revision, FreeMemory: last.FreeMemory, Workloads: append([]Row{}, report.Rows...),
		})
	}
	for key := range s.slots {
		if status.Slots[key.first] == nil {
			status.Slots[key.first] = s.holders(key.first)
		}
	}
	s.judge(&status)
	return status
}

// hostNames lists the hosts, without those that have been fenced and taken out of the directory.
func (s schedule) hostNames() []string {
	names := slices.Clone(s.manifest.Hosts)
	for name, last := range s.contacts {
		if !last.value.Fenced {
			names = append(names, name)
		}
	}
	for key, p := range s.placements { // etcd may have lost all else about their hosts
		if p.value.counts() {
			names = append(names, key.second)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (v *view) contactWith(host string) string {
	switch last := v.contacts[host]; {
	case v.alive[host].exists():
		return Connected
	case last.value.Fenced:
		return "fenced"
	case last.exists(), v.owes(host):
		return "silent"
	}
	return "never"
}

func (m manifest) serves(host string) bool { return m.Hosts == nil || slices.Contains(m.Hosts, host) }
