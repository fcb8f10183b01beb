package main

import (
	"github.com/spf13/cobra"

	"refit/cmd/refit/internal/facts"
	"refit/spec"
)

type hostFacts struct {
	Host  string         `json:"host"`
	Facts map[string]any `json:"facts"`
}

// sshFacts has Facts, or with --write Files.
type sshFacts struct {
	Hosts []hostResult `json:"hosts"`
	Facts []hostFacts  `json:"facts,omitempty"`
	Files []string     `json:"files,omitempty"`
	findings
}

func (a *app) factsBySSH(command *cobra.Command, flags sshFlags, write bool) error {
	r, err := a.beginSSH(flags)
	if err != nil {
		return err
	}
	defer r.end()
	if write {
		if _, _, err := spec.FactFiles(r.fsys, r.hosts[0].Name); err != nil {
			return err
		}
	}
	ctx, gathered := command.Context(), make([]facts.Facts, len(r.hosts))
	err = r.each(ctx, func(i int, h *sshHost) (err error) {
		gathered[i], err = h.session.Facts(ctx)
		return err
	})
	if err != nil {
		return err
	}
	var all sshFacts
	for i, h := range r.hosts {
		if gathered[i] == nil {
			continue
		} else if !write {
			all.Facts = append(all.Facts, hostFacts{h.Name, gathered[i].Prefixed()})
		} else if file, err := a.writeFacts(h.Name, gathered[i]); err != nil {
			r.note(h, err)
		} else {
			all.Files = append(all.Files, file)
		}
	}
	if all.Hosts, all.findings = r.results(), r.report(); !write {
		a.output = "json"
	}
	a.show(all, func() {
		for _, file := range all.Files {
			a.out.line(plain, "wrote %s", file)
		}
		r.printMissing()
	})
	return failureIf(!r.allOK())
}
