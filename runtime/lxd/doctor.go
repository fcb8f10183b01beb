package lxd

import (
	"context"
	"fmt"
	"os"

	"refit/runtime"
	"refit/runtime/lxd/internal/api"
)

func (d *driver) Examine(ctx context.Context, exam runtime.Exam) ([]runtime.Finding, error) {
	version, err := api.Version(ctx)
	if err != nil {
		return nil, err
	}
	daemon := api.Locate()
	findings := []runtime.Finding{{Check: runtime.CheckEngine, Verdict: runtime.Fine, Text: version}}
	if other, found := api.PassedOver(); found {
		findings = append(findings, runtime.Finding{
			Check: runtime.CheckEngine, Verdict: runtime.Warning,
			Text: fmt.Sprintf("%s is installed too, and refit uses %s", other.Name, daemon.Name),
			Fix:  fmt.Sprintf("set %s or %s, in the shell and in /etc/default/refit", daemon.Setting(), other.Setting()),
		})
	}
	if os.Geteuid() != 0 {
		findings = append(findings, runtime.Finding{
			Check: runtime.CheckPermissions, Verdict: runtime.Failure, Text: daemon.Name + " instances need refit to run as root", Fix: "run it with sudo, or as the systemd unit",
		})
	}
	containers, err := api.Containers(ctx)
	bySite := map[string][]string{}
	for _, c := range containers {
		site, workload, vacant := c.Config[keySite], c.Config[keyName], c.Config[keyInstance] == ""
		switch owner := (driver{runtime.Site{Name: site}}); {
		case site == "" || !owner.owns(&c):
		case !vacant:
			bySite[site] = append(bySite[site], c.Name)
		case site == d.site.Name && exam.Declared != nil && !exam.Declared[workload]:
			findings = append(findings, runtime.Finding{
				Check: runtime.CheckOrphans, Verdict: runtime.Warning,
				Text: fmt.Sprintf("the root disk is left of the %s instance %s, which the directory lacks", daemon.Name, workload),
				Fix:  fmt.Sprintf("if it is not to come back, run `%s delete %s`", daemon.Client, c.Name),
			})
		}
	}
	return append(findings, exam.Strangers(daemon.Name+" instances", bySite)...), err
}
