package machine

import (
	"context"
	"fmt"
	"os/exec"
	"slices"

	"refit/runtime"
	"refit/runtime/internal/cloudinit"
	"refit/runtime/machine/internal/smbios"
)

// Examine asks each BMC, and switches nothing on or off.
func (d *driver) Examine(ctx context.Context, exam runtime.Exam) ([]runtime.Finding, error) {
	all, err := d.servers()
	if err != nil {
		return nil, err
	}
	bySite := map[string][]string{}
	for _, s := range all {
		if o := s.rec.holder(); o.Machine != "" && !slices.Contains(bySite[o.Site], o.Machine) {
			bySite[o.Site] = append(bySite[o.Site], o.Machine)
		}
	}
	findings := exam.Strangers("machines", bySite)
	ours := d.ours(all)
	if len(ours) == 0 {
		return findings, nil
	}
	findings = append(findings, d.examineNetboot()...)
	described := d.describeAll(ctx, ours, all)
	for i, s := range ours {
		findings = append(findings, examineServer(s, described[i], described[:i])...)
	}
	return append(findings, runtime.ExamineSpace("machines' images", d.imagesDir(), "free some space there")), ctx.Err()
}

func finding(verdict runtime.Verdict, text, fix string) runtime.Finding {
	return runtime.Finding{Check: runtime.CheckEngine, Verdict: verdict, Text: text, Fix: fix}
}

func (d *driver) examineNetboot() (findings []runtime.Finding) {
	config := d.netboot()
	warnings, err := d.outside.check(config)
	for _, warning := range warnings {
		findings = append(findings, finding(runtime.Warning, warning, "check `netboot`"))
	}
	if _, err := exec.LookPath("qemu-img"); err != nil {
		findings = append(findings, finding(runtime.Note, "without qemu-img, machines can have raw and gzip images only", "install it if an image is qcow2"))
	}
	if err != nil {
		return append(findings, finding(runtime.Failure, "no server can boot from the network: "+err.Error(), "check `netboot`"))
	}
	return append(findings, finding(runtime.Fine, "refit can answer network boots on "+config.Interface, ""), runtime.Finding{
		Check: runtime.CheckFirewall, Verdict: runtime.Note,
		Text: fmt.Sprintf("servers boot from UDP ports 67, 69 and 4011 and TCP port %d on %s, and each machine answers on its TCP port %d", config.Port, config.Interface, cloudinit.ProofPort),
		Fix:  "if a firewall lies between, allow these",
	})
}

func examineServer(s *server, found runtime.Server, earlier []runtime.Server) (findings []runtime.Finding) {
	add := func(verdict runtime.Verdict, text, fix string) {
		findings = append(findings, finding(verdict, "server "+s.Name+": "+text, fix))
	}
	twin := slices.IndexFunc(earlier, func(other runtime.Server) bool { return smbios.Same(other.UUID, found.UUID) })
	switch {
	case found.Error != "":
		add(runtime.Failure, found.Error, "check its `bmc`")
	case found.UUID == "":
		add(runtime.Failure, "its BMC reports no UUID, and none is written", "write the `uuid` that `refit servers disks "+s.Name+"` shows")
	case twin >= 0:
		add(runtime.Failure, "it has the UUID of server "+earlier[twin].Name, "check `bmc.url` of both")
	default:
		add(runtime.Fine, fmt.Sprintf("its BMC answers, it is %s, and its UUID is %s", found.Power, found.UUID), "")
	}
	if s.BMC.Insecure {
		add(runtime.Warning, "its BMC's certificate is not verified, so whoever takes its address gets the password", "pin it with `bmc.fingerprint`")
	}
	if s.rec.Boot != nil {
		add(runtime.Warning, "a boot by refit is under way or was interrupted, so it may be on", "if no refit is at work on it, run that command again")
	}
	if !s.listed {
		add(runtime.Warning, "it has left the directory, and is still in use", "put it back, or move or remove its machine")
	}
	return findings
}
