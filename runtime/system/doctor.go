//go:build linux

package system

import (
	"context"

	"refit/internal/boot"
	"refit/runtime"
)

func (d *driver) Examine(_ context.Context, exam runtime.Exam) ([]runtime.Finding, error) {
	text := "systemd is there for the host's own services"
	if !boot.BySystemd() {
		text = "the host's own files need no engine, though a `unit` would need systemd"
	}
	bySite := map[string][]string{}
	records, _ := d.store.others("") // only root sees them, and a damaged one is named where it is used
	for _, rec := range records {
		bySite[rec.Site] = append(bySite[rec.Site], rec.Name)
	}
	findings := []runtime.Finding{{Check: runtime.CheckEngine, Verdict: runtime.Fine, Text: text}}
	return append(findings, exam.Strangers("system workloads", bySite)...), nil
}
