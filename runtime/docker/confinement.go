package docker

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/system"

	"refit/runtime"
	"refit/spec"
)

// An engine's security options.
const (
	optionSELinux  = "name=selinux"
	optionRootless = "name=rootless"
	optionUserns   = "name=userns"
)

const snapState = "/var/snap/docker/common/refit"

// confinement is what keeps an engine or its containers from files on the host.
type confinement struct {
	selinux, rootless, snap bool
	// firstID is the user on the host that is root in a container, under userns-remap.
	firstID int
}

func confinementOf(info system.Info) confinement {
	c := confinement{
		selinux:  slices.Contains(info.SecurityOptions, optionSELinux),
		rootless: slices.Contains(info.SecurityOptions, optionRootless),
		snap:     inside(info.DockerRootDir, "/var/snap"),
	}
	if slices.Contains(info.SecurityOptions, optionUserns) {
		uid, _, _ := strings.Cut(filepath.Base(info.DockerRootDir), ".") // such as /var/lib/docker/100000.100000
		c.firstID, _ = strconv.Atoi(uid)
	}
	return c
}

// confinement asks once for each connection. An engine that does not tell, as behind a proxy, counts as unconfined.
func (e *engine) confinement(ctx context.Context) confinement {
	if known := e.confined.Load(); known != nil {
		return *known
	}
	info, err := e.Info(ctx)
	c := confinementOf(info)
	if err == nil {
		e.confined.Store(&c)
	}
	return c
}

// checkOwners refuses a mounted file that nobody in the container could read.
func (c confinement) checkOwners(s *resolvedSpec) error {
	if c.firstID == 0 || s.rev.Restoring {
		return nil
	}
	for _, f := range s.rev.Files {
		owner := spec.Owner{UID: os.Geteuid(), GID: os.Getegid()}
		if f.Owner != nil {
			owner = *f.Owner
		}
		if !f.Copy && !s.outermost(f).Copy && f.Mode&0o004 == 0 && max(owner.UID, owner.GID) < c.firstID {
			return fmt.Errorf("the container could not read %s, as Docker's userns-remap does not shift the owner of a mounted file; %s", f.Path, c.ownerAdvice())
		}
	}
	return nil
}

func (c confinement) ownerAdvice() string {
	return fmt.Sprintf("give such a file `delivery: copy`, or add %d to the IDs in its `owner`", c.firstID)
}

// hides says why the engine cannot mount from the folder, and what to do. Both are empty if nothing is known against it.
func (c confinement) hides(name, folder string) (cause, fix string) {
	switch {
	case c.snap && !snapSees(folder):
		return "Docker's snap cannot see the state folder, from which `files` are mounted",
			"move that folder to " + snapState + " and set REFIT_STATE to it, or install Docker from a package"
	case c.rootless && os.Geteuid() == 0:
		return "rootless " + name + " cannot read root's state folder, from which `files` are mounted",
			"run refit as the user that runs " + name + ", or use a " + name + " that runs as root"
	}
	return "", ""
}

// snapSees reports whether the folder is one that the snap shares with the host. Of a home, it sees all but the hidden entries.
func snapSees(folder string) bool {
	inHome := (inside(folder, "/home") || inside(folder, "/root")) && !strings.Contains(folder, "/.")
	return inHome || inside(folder, "/var/snap/docker")
}

func (c confinement) findings(name, stateDir string) (findings []runtime.Finding) {
	add := func(verdict runtime.Verdict, text, fix string) {
		findings = append(findings, runtime.Finding{Check: runtime.CheckEngine, Verdict: verdict, Text: text, Fix: fix})
	}
	if cause, fix := c.hides(name, stateDir); cause != "" {
		add(runtime.Warning, cause, fix)
	}
	if c.rootless {
		add(runtime.Warning, name+" is rootless, so `owner` and `interfaces` do not work, and `ready: {port}` cannot reach a container's own address",
			"probe with `exec`, `log`, or a published port and `host`, or use a "+name+" that runs as root")
	}
	if c.firstID > 0 {
		add(runtime.Warning, "Docker runs with userns-remap, so a container cannot read a mounted file whose mode keeps others out", c.ownerAdvice())
	}
	return findings
}
