package importer

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
)

// restartOf is the policy of a service without `restart`. Compose's default is not refit's.
func restartOf(deploy *types.DeployConfig) string {
	if deploy == nil || deploy.RestartPolicy == nil {
		return types.RestartPolicyNo
	}
	switch policy := deploy.RestartPolicy; {
	case policy.Condition == "none":
		return types.RestartPolicyNo
	case policy.Condition == "on-failure" && policy.MaxAttempts != nil:
		return fmt.Sprintf("on-failure:%d", *policy.MaxAttempts)
	default:
		return cmp.Or(unless(policy.Condition, "any"), types.RestartPolicyAlways)
	}
}

func (c *conversion) setLimits(s types.ServiceConfig, e *containerEntry) {
	foldDeployLimits(&s)
	e.ShmSize, e.MemLimit, e.CPUs, e.PidsLimit = size(s.ShmSize), size(s.MemLimit), s.CPUS, s.PidsLimit
	e.MemReservation, e.MemswapLimit = size(s.MemReservation), size(s.MemSwapLimit)
	if s.MemSwapLimit < 0 {
		e.MemswapLimit = "-1"
	}
	e.CPUShares, e.CPUSet, e.OOMScoreAdj = s.CPUShares, s.CPUSet, s.OomScoreAdj
	e.Ulimits = map[string]ulimitEntry{}
	for name, limit := range s.Ulimits {
		e.Ulimits[name] = ulimitEntry{cmp.Or(limit.Single, limit.Soft), cmp.Or(limit.Single, limit.Hard)}
	}
	for _, d := range s.Devices {
		parts := []string{d.Source, unless(d.Target, d.Source), unless(d.Permissions, "rwm")}
		e.Devices = append(e.Devices, strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ":"))
	}
	for _, gpu := range s.Gpus {
		e.GPUs = append(e.GPUs, gpuOf(gpu))
	}
	if s.Deploy != nil {
		c.setDeploy(s.Name, s.Deploy, e)
	}
}

// foldDeployLimits moves the limits under deploy to the service's own keys.
func foldDeployLimits(s *types.ServiceConfig) {
	if s.Deploy == nil {
		return
	}
	deploy := *s.Deploy // which services may share
	limits, reserved := *cmp.Or(deploy.Resources.Limits, &types.Resource{}), *cmp.Or(deploy.Resources.Reservations, &types.Resource{})
	s.MemLimit, s.MemReservation = cmp.Or(limits.MemoryBytes, s.MemLimit), cmp.Or(reserved.MemoryBytes, s.MemReservation)
	s.CPUS, s.PidsLimit = cmp.Or(float32(limits.NanoCPUs), s.CPUS), cmp.Or(limits.Pids, s.PidsLimit)
	limits.MemoryBytes, limits.NanoCPUs, limits.Pids, reserved.MemoryBytes = 0, 0, 0, 0
	deploy.Resources.Limits, deploy.Resources.Reservations, s.Deploy = &limits, &reserved, &deploy
}

func (c *conversion) setDeploy(workload string, deploy *types.DeployConfig, e *containerEntry) {
	limits, reserved := deploy.Resources.Limits, deploy.Resources.Reservations
	c.notes.leftovers(workload, "deploy.", deploy, "replicas resources restart_policy update_config")
	c.notes.leftovers(workload, "deploy.restart_policy.", deploy.RestartPolicy, "condition max_attempts")
	c.notes.leftovers(workload, "deploy.resources.limits.", limits, "")
	c.notes.leftovers(workload, "deploy.resources.reservations.", reserved, "devices")
	if reserved == nil {
		return
	}
	for _, request := range reserved.Devices {
		switch {
		case request.Driver == "cdi":
			e.Devices = append(e.Devices, request.IDs...)
		case slices.Contains(request.Capabilities, "gpu"):
			e.GPUs = append(e.GPUs, gpuOf(request))
		default:
			c.notes.add(workload, "a request for a device is left out: refit asks only for GPUs and CDI devices")
		}
	}
}

// gpuOf leaves the count out where it means all.
func gpuOf(request types.DeviceRequest) gpuEntry {
	return gpuEntry{request.Driver, max(int64(request.Count), 0), request.IDs, request.Capabilities, request.Options}
}

func size(bytes types.UnitBytes) string {
	if bytes <= 0 {
		return ""
	}
	unit := ""
	for _, larger := range []string{"KiB", "MiB", "GiB"} {
		if bytes%1024 == 0 {
			bytes, unit = bytes/1024, larger
		}
	}
	return fmt.Sprint(int64(bytes)) + unit
}

// setSecurity copies a seccomp profile in: Compose names its file, and Docker holds its text.
func (c *conversion) setSecurity(s types.ServiceConfig, e *containerEntry) (err error) {
	for _, option := range s.SecurityOpt {
		profile, isSeccomp := strings.CutPrefix(strings.Replace(option, "seccomp:", "seccomp=", 1), "seccomp=")
		if isSeccomp && profile != "unconfined" && profile != "builtin" {
			data := []byte(profile)
			if !strings.HasPrefix(profile, "{") {
				if !filepath.IsAbs(profile) {
					profile = filepath.Join(c.project.WorkingDir, profile)
				}
				if data, err = os.ReadFile(profile); err != nil {
					return err
				}
			}
			name := c.freeName("files/" + s.Name + "/seccomp.json")
			c.contents[name], option = content{data: data, mode: 0o644, listed: true}, "seccomp="+name
		}
		e.SecurityOpt = append(e.SecurityOpt, option)
	}
	return nil
}
