package importer

import "strings"

// These types are the spec's keys, in the order in which they are written. Any string may hold
// the marks of variables.

type containerEntry struct {
	Enabled         *bool                      `yaml:"enabled,omitempty"`
	Image           string                     `yaml:"image"`
	Adopts          string                     `yaml:"adopts,omitempty"`
	ContainerName   string                     `yaml:"container_name,omitempty"`
	PullPolicy      string                     `yaml:"pull_policy,omitempty"`
	Platform        string                     `yaml:"platform,omitempty"`
	Job             string                     `yaml:"job,omitempty"`
	Restart         string                     `yaml:"restart,omitempty"`
	Entrypoint      *commandLine               `yaml:"entrypoint,omitempty"`
	Command         *commandLine               `yaml:"command,omitempty"`
	User            string                     `yaml:"user,omitempty"`
	GroupAdd        []string                   `yaml:"group_add,omitempty"`
	WorkingDir      string                     `yaml:"working_dir,omitempty"`
	Environment     map[string]string          `yaml:"environment,omitempty"`
	Ports           []string                   `yaml:"ports,omitempty"`
	Expose          []string                   `yaml:"expose,omitempty"`
	NetworkMode     string                     `yaml:"network_mode,omitempty"`
	Networks        attachments                `yaml:"networks,omitempty"`
	Hostname        string                     `yaml:"hostname,omitempty"`
	Domainname      string                     `yaml:"domainname,omitempty"`
	MACAddress      string                     `yaml:"mac_address,omitempty"`
	ExtraHosts      map[string][]string        `yaml:"extra_hosts,omitempty"`
	DNS             []string                   `yaml:"dns,omitempty"`
	DNSSearch       []string                   `yaml:"dns_search,omitempty"`
	DNSOpt          []string                   `yaml:"dns_opt,omitempty"`
	Volumes         []mountEntry               `yaml:"volumes,omitempty"`
	Tmpfs           []string                   `yaml:"tmpfs,omitempty"`
	Files           map[string]fileEntry       `yaml:"files,omitempty"`
	DependsOn       map[string]dependencyEntry `yaml:"depends_on,omitempty"`
	Healthcheck     healthcheckEntry           `yaml:"healthcheck,omitempty"`
	Ready           readyEntry                 `yaml:"ready,omitempty"`
	Rollout         rolloutEntry               `yaml:"rollout,omitempty"`
	StopSignal      string                     `yaml:"stop_signal,omitempty"`
	StopGracePeriod string                     `yaml:"stop_grace_period,omitempty"`
	Init            *bool                      `yaml:"init,omitempty"`
	TTY             bool                       `yaml:"tty,omitempty"`
	StdinOpen       bool                       `yaml:"stdin_open,omitempty"`
	ReadOnly        bool                       `yaml:"read_only,omitempty"`
	Privileged      bool                       `yaml:"privileged,omitempty"`
	CapAdd          []string                   `yaml:"cap_add,omitempty"`
	CapDrop         []string                   `yaml:"cap_drop,omitempty"`
	SecurityOpt     []string                   `yaml:"security_opt,omitempty"`
	Devices         []string                   `yaml:"devices,omitempty"`
	GPUs            []gpuEntry                 `yaml:"gpus,omitempty"`
	Runtime         string                     `yaml:"runtime,omitempty"`
	PID             string                     `yaml:"pid,omitempty"`
	IPC             string                     `yaml:"ipc,omitempty"`
	Cgroup          string                     `yaml:"cgroup,omitempty"`
	Sysctls         map[string]string          `yaml:"sysctls,omitempty"`
	Ulimits         map[string]ulimitEntry     `yaml:"ulimits,omitempty"`
	ShmSize         string                     `yaml:"shm_size,omitempty"`
	MemLimit        string                     `yaml:"mem_limit,omitempty"`
	MemReservation  string                     `yaml:"mem_reservation,omitempty"`
	MemswapLimit    string                     `yaml:"memswap_limit,omitempty"`
	OOMScoreAdj     int64                      `yaml:"oom_score_adj,omitempty"`
	CPUs            float32                    `yaml:"cpus,omitempty"`
	CPUShares       int64                      `yaml:"cpu_shares,omitempty"`
	CPUSet          string                     `yaml:"cpuset,omitempty"`
	PidsLimit       int64                      `yaml:"pids_limit,omitempty"`
	Logging         loggingEntry               `yaml:"logging,omitempty"`
	Labels          map[string]string          `yaml:"labels,omitempty"`
}

// commandLine is a list of words, or one string that starts with unsplit.
type commandLine []string

func (c commandLine) MarshalYAML() (any, error) {
	if len(c) == 1 && strings.HasPrefix(c[0], unsplit) {
		return strings.TrimPrefix(c[0], unsplit), nil
	}
	return append([]string{}, c...), nil
}

type fileEntry struct {
	Source   string  `yaml:"source,omitempty"`
	Content  *string `yaml:"content,omitempty"`
	Mode     string  `yaml:"mode,omitempty"`
	Owner    string  `yaml:"owner,omitempty"`
	Delivery string  `yaml:"delivery,omitempty"`
}

type dependencyEntry struct {
	Condition string `yaml:"condition"`
	Restart   bool   `yaml:"restart,omitempty"`
	Required  *bool  `yaml:"required,omitempty"`
}

type healthcheckEntry struct {
	Test          []string `yaml:"test,omitempty"`
	Interval      string   `yaml:"interval,omitempty"`
	Timeout       string   `yaml:"timeout,omitempty"`
	StartPeriod   string   `yaml:"start_period,omitempty"`
	StartInterval string   `yaml:"start_interval,omitempty"`
	Retries       *uint64  `yaml:"retries,omitempty"`
	Disable       bool     `yaml:"disable,omitempty"`
}

type readyEntry struct {
	Timeout string `yaml:"timeout,omitempty"`
}

type gpuEntry struct {
	Driver       string            `yaml:"driver,omitempty"`
	Count        int64             `yaml:"count,omitempty"`
	DeviceIDs    []string          `yaml:"device_ids,omitempty"`
	Capabilities []string          `yaml:"capabilities,omitempty"`
	Options      map[string]string `yaml:"options,omitempty"`
}

type ulimitEntry struct {
	Soft int `yaml:"soft"`
	Hard int `yaml:"hard"`
}

type loggingEntry struct {
	Driver  string            `yaml:"driver,omitempty"`
	Options map[string]string `yaml:"options,omitempty"`
}

// resourceEntry is a top-level volume or network.
type resourceEntry struct {
	Name       string            `yaml:"name"`
	Adopt      bool              `yaml:"adopt,omitempty"`
	External   bool              `yaml:"external,omitempty"`
	Driver     string            `yaml:"driver,omitempty"`
	DriverOpts map[string]string `yaml:"driver_opts,omitempty"`
	Internal   bool              `yaml:"internal,omitempty"`
	Attachable bool              `yaml:"attachable,omitempty"`
	EnableIPv6 bool              `yaml:"enable_ipv6,omitempty"`
	IPAM       ipamEntry         `yaml:"ipam,omitempty"`
	Labels     map[string]string `yaml:"labels,omitempty"`
}

type ipamEntry struct {
	Driver string        `yaml:"driver,omitempty"`
	Config []subnetEntry `yaml:"config,omitempty"`
}

type subnetEntry struct {
	Subnet       string            `yaml:"subnet"`
	IPRange      string            `yaml:"ip_range,omitempty"`
	Gateway      string            `yaml:"gateway,omitempty"`
	AuxAddresses map[string]string `yaml:"aux_addresses,omitempty"`
}
