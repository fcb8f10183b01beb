package docker

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/volume"

	"refit/runtime"
)

var _ runtime.Examiner = (*driver)(nil)

func (d *driver) Examine(ctx context.Context, exam runtime.Exam) ([]runtime.Finding, error) {
	return ask(ctx, d, func(e *engine) ([]runtime.Finding, error) {
		findings, err := e.examineDaemon(ctx)
		if err != nil {
			return nil, err
		}
		orphans, err := e.orphans(ctx, exam)
		return append(findings, orphans...), err
	})
}

func (e *engine) examineDaemon(ctx context.Context) ([]runtime.Finding, error) {
	info, err := e.Info(ctx)
	if err != nil {
		return nil, err
	}
	findings := []runtime.Finding{{Check: runtime.CheckEngine, Verdict: runtime.Fine, Text: fmt.Sprintf("%s %s at %s", e.name, info.ServerVersion, e.DaemonHost())}}
	if host, _ := os.Hostname(); !strings.HasPrefix(e.DaemonHost(), "unix://") && info.Name != host {
		return append(findings, runtime.Finding{
			Check: runtime.CheckEngine, Verdict: runtime.Failure,
			Text: fmt.Sprintf("Docker runs on %s, and cannot mount files from this host's state folder", info.Name),
			Fix:  "run refit there, or unset DOCKER_HOST and use the default context",
		}), nil
	}
	findings = append(findings, confinementOf(info).findings(string(e.name), e.site.StateDir)...)
	if !info.IPv4Forwarding && e.podman == nil { // Podman turns it on with the first container
		findings = append(findings, runtime.Finding{
			Check: runtime.CheckFirewall, Verdict: runtime.Warning,
			Text: "IPv4 forwarding is off, so containers on Docker's networks cannot reach other hosts",
			Fix:  "run `sysctl -w net.ipv4.ip_forward=1`, and keep the setting in /etc/sysctl.d",
		})
	}
	return append(findings, runtime.ExamineSpace(string(e.name)+"'s images and volumes", info.DockerRootDir,
		fmt.Sprintf("see `%[1]s system df`; `%[1]s image prune --all` also deletes the images that rollbacks need", e.command()))), nil
}

func (e *engine) orphans(ctx context.Context, exam runtime.Exam) ([]runtime.Finding, error) {
	containers, err := e.ContainerList(ctx, container.ListOptions{All: true, Filters: filters.NewArgs(filters.Arg("label", labelSite))})
	if err != nil {
		return nil, err
	}
	bySite := map[string][]string{}
	for _, c := range containers {
		owner := engine{site: runtime.Site{Name: c.Labels[labelSite]}}
		if i := slices.IndexFunc(c.Names, func(name string) bool { return owner.owns(name, c.Labels) }); i >= 0 {
			bySite[owner.site.Name] = append(bySite[owner.site.Name], strings.TrimPrefix(c.Names[i], "/"))
		}
	}
	findings := exam.Strangers("containers", bySite)
	if exam.Declared == nil {
		return findings, nil
	}

	unused := e.siteFilter()
	unused.Add("dangling", "true")
	listed, err := e.VolumeList(ctx, volume.ListOptions{Filters: unused})
	slices.SortFunc(listed.Volumes, func(a, b *volume.Volume) int { return strings.Compare(a.Name, b.Name) })
	for _, v := range listed.Volumes {
		findings = append(findings, runtime.Finding{
			Check: runtime.CheckOrphans, Verdict: runtime.Warning, Text: "no container uses the volume " + v.Name,
			Fix: fmt.Sprintf("if no workload is to have its data again, run `%s volume rm %s`", e.command(), runtime.ShellWord(v.Name)),
		})
	}
	return findings, err
}
