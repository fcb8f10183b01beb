package main

import (
	"slices"

	"github.com/spf13/cobra"

	"refit/agent"
	"refit/cmd/refit/internal/remote"
)

type hostWorkloadStatus struct {
	Host string `json:"host"`
	agent.WorkloadStatus
}

type hostStatus struct {
	hostResult
	AgentPID    int    `json:"agent_pid,omitempty"`
	Paused      bool   `json:"paused,omitempty"`
	SourceError string `json:"source_error,omitempty"`
	StateError  string `json:"state_error,omitempty"`
}

// sshStatus is the statuses of all hosts.
type sshStatus struct {
	Site      string               `json:"site"`
	Hosts     []hostStatus         `json:"hosts"`
	Workloads []hostWorkloadStatus `json:"workloads"`
	findings
}

func (a *app) statusBySSH(command *cobra.Command, flags sshFlags, exitCode bool) error {
	r, err := a.beginSSH(flags)
	if err != nil {
		return err
	}
	defer r.end()
	opening, bundle, err := r.pack(command)
	if err != nil {
		return err
	}
	ctx, statuses := command.Context(), make([]agent.Status, len(r.hosts))
	err = r.each(ctx, func(i int, h *sshHost) (err error) {
		if err = h.open(ctx, opening, bundle); err == nil {
			statuses[i], err = h.session.Status(ctx)
		}
		return err
	})
	if err != nil {
		return err
	}
	all, amiss := sshStatus{Site: opening.Site, Workloads: []hostWorkloadStatus{}}, false
	for i, h := range r.hosts {
		status := statuses[i]
		r.errs.add(h.Name, status.Errors) // which do not keep a host from answering
		r.noteProblems(h, nil, status.Warnings)
		all.Hosts = append(all.Hosts, hostStatus{h.hostResult, status.AgentPID, status.Paused, status.SourceError, status.StateError})
		for _, w := range status.Workloads {
			all.Workloads, amiss = append(all.Workloads, hostWorkloadStatus{h.Name, w}), amiss || !w.InSync
		}
		amiss = amiss || len(status.Errors) > 0 || status.StateError != ""
	}
	all.findings = r.report()
	a.show(all, func() {
		a.printSSHStatus(all)
		r.printMissing()
	})
	return failureIf(!r.allOK() || exitCode && amiss)
}

func (a *app) printSSHStatus(status sshStatus) {
	var answered int
	var agents []string
	for _, h := range status.Hosts {
		if h.Result == remote.OK {
			answered++
		}
		if h.AgentPID != 0 {
			agents = append(agents, h.Name)
		}
	}
	if hosts := hostsOf(answered, len(status.Hosts)); agents == nil {
		a.out.line(plain, "site %s on %s: no agent running", status.Site, hosts)
	} else {
		a.out.line(plain, "site %s on %s: agent running on %s", status.Site, hosts, someOf(agents))
	}
	for _, h := range status.Hosts {
		if h.Paused {
			a.out.line(yellow, "%s: paused; `refit resume` there lets its agent go on", h.Name)
		}
		if h.SourceError != "" {
			a.out.line(yellow, "%s: %s", h.Name, h.SourceError)
		}
		if h.StateError != "" {
			a.out.line(red, "%s: %s", h.Name, h.StateError)
		}
	}
	var rows []row
	for _, w := range status.Workloads {
		line := statusRow(w.WorkloadStatus)
		line.cells = slices.Insert(line.cells, 0, w.Host)
		rows = append(rows, line)
	}
	if len(rows) > 0 {
		a.out.table(slices.Insert(statusHeader(), 0, "HOST"), rows)
	}
}
