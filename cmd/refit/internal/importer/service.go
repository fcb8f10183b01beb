package importer

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"
)

// carriedKeys are the keys of a service that are converted, or that get a note of their own.
const carriedKeys = `name image build pull_policy platform container_name restart command entrypoint user group_add working_dir
	environment env_file ports expose network_mode networks links hostname extra_hosts dns dns_search volumes volumes_from tmpfs
	configs secrets depends_on healthcheck stop_signal stop_grace_period init tty stdin_open read_only privileged cap_add cap_drop
	security_opt devices gpus runtime pid ipc cgroup sysctls ulimits shm_size mem_limit cpus pids_limit logging labels label_file
	deploy scale profiles extends domainname mac_address dns_opt memswap_limit mem_reservation cpu_shares cpuset oom_score_adj`

func (c *conversion) container(s types.ServiceConfig) (*containerEntry, error) {
	e := &containerEntry{
		Image: s.Image, Adopts: c.originals[s.Name], ContainerName: s.ContainerName, Platform: s.Platform,
		Restart:    unless(cmp.Or(s.Restart, restartOf(s.Deploy)), types.RestartPolicyUnlessStopped),
		Entrypoint: command(s.Entrypoint), Command: command(s.Command),
		User: s.User, GroupAdd: s.GroupAdd, WorkingDir: s.WorkingDir, Environment: c.environment(s),
		StopSignal: s.StopSignal, StopGracePeriod: duration(s.StopGracePeriod),
		Init: s.Init, TTY: s.Tty, StdinOpen: s.StdinOpen, ReadOnly: s.ReadOnly,
		Privileged: s.Privileged, CapAdd: s.CapAdd, CapDrop: s.CapDrop,
		Runtime: s.Runtime, PID: s.Pid, IPC: s.Ipc, Cgroup: s.Cgroup, Sysctls: c.literalKeys(s.Sysctls),
		Labels: c.labels(s.Name, s.Labels), Files: map[string]fileEntry{},
	}
	if c.disabled[s.Name] || s.GetScale() == 0 {
		e.Enabled = new(false)
	}
	if s.GetScale() > 1 {
		c.notes.add(s.Name, "it runs once, not %d times: refit has no replicas", s.GetScale())
	}
	if s.Logging != nil {
		e.Logging = loggingEntry{s.Logging.Driver, s.Logging.Options}
	}
	c.notes.leftovers(s.Name, "", s, carriedKeys)
	c.setImage(s, e)
	c.setOrder(s, e)
	setHealthcheck(s.HealthCheck, e)
	c.setNetwork(s, e)
	c.setLimits(s, e)
	c.setMounts(s, e)
	c.setRollout(s, e)
	return e, cmp.Or(c.setObjects(s, e), c.setSecurity(s, e))
}

func command(words []string) *commandLine {
	if words == nil {
		return nil
	}
	return new(commandLine(words))
}

func (c *conversion) setImage(s types.ServiceConfig, e *containerEntry) {
	switch s.PullPolicy {
	case types.PullPolicyAlways, types.PullPolicyNever:
		e.PullPolicy = s.PullPolicy
	case "", types.PullPolicyMissing, types.PullPolicyIfNotPresent, types.PullPolicyBuild:
	default:
		c.notes.add(s.Name, "pull_policy %s is left out: `deploy --pull` pulls again", s.PullPolicy)
	}
	if s.Build == nil {
		return
	}
	if e.Image == "" { // Compose's name for it, which is nobody's in a registry
		e.Image, e.PullPolicy = strings.ToLower(c.project.Name+"-"+s.Name), types.PullPolicyNever
	}
	c.notes.add(s.Name, "build is left out: refit runs the image %s, which you must build", c.vars.resolve(e.Image))
}

func (c *conversion) environment(s types.ServiceConfig) map[string]string {
	for name, value := range s.Environment {
		if value == nil && !strings.Contains(c.vars.resolve(name), "=") {
			c.notes.add(s.Name, "environment: %s is left out: it has no value", c.vars.resolve(name))
		}
	}
	env := c.literalKeys(s.Environment.ToMapping())
	for item, value := range s.Environment { // a list's item that is all one variable
		if name, text, ok := strings.Cut(c.vars.resolve(item), "="); ok && value == nil {
			env[name] = text
		}
	}
	return env
}

// literalKeys fills in the variables in the names of a NAME=value list.
func (c *conversion) literalKeys(written map[string]string) map[string]string {
	result := map[string]string{}
	for name, value := range written {
		name, whole, inName := strings.Cut(c.vars.resolve(name), "=")
		if result[name] = value; inName {
			result[name] = whole
		}
	}
	return result
}

// labels leaves out those by which Compose and refit know their own.
func (c *conversion) labels(workload string, written map[string]string) map[string]string {
	labels := c.literalKeys(written)
	maps.DeleteFunc(labels, func(name, _ string) bool {
		if strings.HasPrefix(name, "refit.") {
			c.notes.add(workload, "the label %s is left out: such labels are refit's own", name)
			return true
		}
		return strings.HasPrefix(name, composeLabels) || name == "com.docker.volume.anonymous"
	})
	return labels
}

var conditions = map[string]string{
	types.ServiceConditionHealthy:               "ready",
	types.ServiceConditionCompletedSuccessfully: "completed",
}

func (c *conversion) setOrder(s types.ServiceConfig, e *containerEntry) {
	e.DependsOn = map[string]dependencyEntry{}
	for name, d := range s.DependsOn {
		other, known := c.project.Services[name]
		if !known || other.Provider != nil {
			c.notes.add(s.Name, "depends_on: %s is left out: it is no workload", name)
			continue
		}
		entry := dependencyEntry{Condition: cmp.Or(conditions[d.Condition], "started"), Restart: d.Restart}
		if !d.Required || other.GetScale() == 0 {
			entry.Required = new(false)
		}
		e.DependsOn[name] = entry
	}
	if took, completed := c.completed[s.Name]; completed {
		if e.Job, e.Restart = "on_change", ""; 2*took > time.Minute {
			e.Ready.Timeout = duration(new(types.Duration(2 * took.Round(time.Second))))
		}
		c.notes.add(s.Name, "it is a job, since its container has exited with code 0: it runs again only when it changes; remove `job` if it is a service")
		return
	}
	for _, other := range c.project.Services {
		if other.DependsOn[s.Name].Condition == types.ServiceConditionCompletedSuccessfully {
			e.Job, e.Restart = "on_change", ""
			c.notes.add(s.Name, "it is a job, since another waits for its end: it runs at the first deploy and when it changes, for up to ready.timeout (60s)")
		}
	}
}

func setHealthcheck(h *types.HealthCheckConfig, e *containerEntry) {
	if h == nil {
		return
	}
	if h.Disable || slices.Equal(h.Test, []string{"NONE"}) || slices.Equal(h.Test, []string{"CMD-SHELL", "NONE"}) {
		e.Healthcheck.Disable = true
		return
	}
	e.Healthcheck = healthcheckEntry{
		Test: h.Test, Interval: duration(h.Interval), Timeout: duration(h.Timeout),
		StartPeriod: duration(h.StartPeriod), StartInterval: duration(h.StartInterval), Retries: h.Retries,
	}
	// Compose waits for as long as the check may take, and refit for a minute unless it is told.
	interval := *cmp.Or(h.Interval, new(types.Duration(30*time.Second)))
	timeout := *cmp.Or(h.StartPeriod, new(types.Duration)) + interval*types.Duration(*cmp.Or(h.Retries, new(uint64(3)))+1)
	if time.Duration(timeout) > time.Minute {
		e.Ready.Timeout = duration(&timeout)
	}
}

func duration(d *types.Duration) string {
	if d == nil {
		return ""
	}
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		return strings.TrimSuffix(text, "0s")
	}
	return text
}
