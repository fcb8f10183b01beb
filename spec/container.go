package spec

import (
	"fmt"
	"time"
)

// Container is a Docker container. Keys have Compose's meanings, and every name is the engine's
// own: the volume `data` of site `lab` is `lab_data` here.
type Container struct {
	Image string `json:"image"`
	// PullPolicy is "always" or "never"; empty pulls a missing image.
	PullPolicy string `json:"-"`
	Platform   string `json:"platform,omitempty"`
	// ContainerName is empty for the default, SITE-NAME.
	ContainerName string `json:"container_name,omitempty"`
	// Command and Entrypoint are nil to keep the image's, and empty to clear it.
	Command     []string          `json:"command,omitzero"`
	Entrypoint  []string          `json:"entrypoint,omitzero"`
	Environment map[string]string `json:"environment,omitempty"` // env_file is folded in
	Ports       []Port            `json:"ports,omitempty"`
	Expose      []string          `json:"expose,omitempty"` // such as 80/tcp
	Mounts      []Mount           `json:"volumes,omitempty"`
	Tmpfs       map[string]string `json:"tmpfs,omitempty"` // path to mount options
	// NetworkMode is "host", "none", "bridge" or "container:NAME". With neither it nor Networks,
	// the container joins SITE_default.
	NetworkMode    string            `json:"network_mode,omitempty"`
	Networks       []Attachment      `json:"networks,omitempty"`
	Interfaces     []Interface       `json:"interfaces,omitempty"` // beside its networks
	Hostname       string            `json:"hostname,omitempty"`
	Domainname     string            `json:"domainname,omitempty"`
	MACAddress     string            `json:"mac_address,omitempty"` // on the first of its networks
	ExtraHosts     []string          `json:"extra_hosts,omitempty"` // host:address
	DNS            []string          `json:"dns,omitempty"`
	DNSSearch      []string          `json:"dns_search,omitempty"`
	DNSOpt         []string          `json:"dns_opt,omitempty"`
	User           string            `json:"user,omitempty"`
	GroupAdd       []string          `json:"group_add,omitempty"`
	WorkingDir     string            `json:"working_dir,omitempty"`
	Privileged     bool              `json:"privileged,omitempty"`
	CapAdd         []string          `json:"cap_add,omitempty"`
	CapDrop        []string          `json:"cap_drop,omitempty"`
	SecurityOpt    []string          `json:"security_opt,omitempty"` // a seccomp profile is inlined
	Devices        []Device          `json:"devices,omitempty"`
	GPUs           []GPURequest      `json:"gpus,omitempty"`
	Runtime        string            `json:"runtime,omitempty"`
	PID            string            `json:"pid,omitempty"` // service:X has become container:NAME
	IPC            string            `json:"ipc,omitempty"` // likewise
	Cgroup         string            `json:"cgroup,omitempty"`
	Sysctls        map[string]string `json:"sysctls,omitempty"`
	Ulimits        map[string]Ulimit `json:"ulimits,omitempty"`
	ReadOnly       bool              `json:"read_only,omitempty"`
	Init           *bool             `json:"init,omitempty"`
	TTY            bool              `json:"tty,omitempty"`
	StdinOpen      bool              `json:"stdin_open,omitempty"`
	ShmSize        int64             `json:"shm_size,omitempty"`
	MemLimit       int64             `json:"mem_limit,omitempty"`
	MemReservation int64             `json:"mem_reservation,omitempty"`
	MemswapLimit   int64             `json:"memswap_limit,omitempty"` // -1 for no limit
	OOMScoreAdj    int               `json:"oom_score_adj,omitempty"`
	NanoCPUs       int64             `json:"cpus,omitempty"`
	CPUShares      int64             `json:"cpu_shares,omitempty"`
	CPUSet         string            `json:"cpuset,omitempty"`
	PidsLimit      int64             `json:"pids_limit,omitempty"`
	Labels         map[string]string `json:"labels,omitempty"`
	Logging        Logging           `json:"logging,omitzero"`
	Healthcheck    *Healthcheck      `json:"healthcheck,omitempty"`
	Lifecycle
}

// Port publishes one container port. Ranges are expanded, except a host range for a single port.
type Port struct {
	HostIP    string `json:"host_ip,omitempty"`
	Published string `json:"published,omitempty"` // empty lets the engine choose
	Target    int    `json:"target"`
	Protocol  string `json:"protocol"`
}

// Mount is one entry of a container's volumes.
type Mount struct {
	Type string `json:"type"` // volume, bind or tmpfs
	// Source is a volume's name (empty if anonymous) or a host path, which may be relative to the directory.
	Source   string `json:"source,omitempty"`
	Target   string `json:"target"`
	ReadOnly bool   `json:"read_only,omitempty"`
	// Volume is how a named volume is made.
	Volume  Resource `json:"volume,omitzero"`
	NoCopy  bool     `json:"nocopy,omitempty"`
	Subpath string   `json:"subpath,omitempty"`
	// CreateHostPath is set by the short syntax of a bind.
	CreateHostPath bool   `json:"create_host_path,omitempty"`
	Propagation    string `json:"propagation,omitempty"`
	SELinux        string `json:"selinux,omitempty"`
	TmpfsSize      int64  `json:"tmpfs_size,omitempty"`
	TmpfsMode      uint32 `json:"tmpfs_mode,omitempty"`
}

// Resource is what top-level volumes and networks have in common.
type Resource struct {
	External bool `json:"external,omitempty"`
	// Adopt uses one of this name as it is, whoever made it.
	Adopt      bool              `json:"adopt,omitempty"`
	Driver     string            `json:"driver,omitempty"`
	DriverOpts map[string]string `json:"driver_opts,omitempty"`
	Labels     map[string]string `json:"labels,omitempty"`
	// SecretOpts names the DriverOpts that hold the real value of a secret.
	SecretOpts []string `json:"secret_opts,omitempty"`
}

// Network is a top-level network.
type Network struct {
	Name string `json:"name"`
	Resource
	Internal   bool     `json:"internal,omitempty"`
	Attachable bool     `json:"attachable,omitempty"`
	EnableIPv6 bool     `json:"enable_ipv6,omitempty"`
	IPAMDriver string   `json:"ipam_driver,omitempty"`
	Subnets    []Subnet `json:"subnets,omitempty"`
}

// Subnet is one entry of a network's ipam.config.
type Subnet struct {
	Subnet       string            `json:"subnet"`
	IPRange      string            `json:"ip_range,omitempty"`
	Gateway      string            `json:"gateway,omitempty"`
	AuxAddresses map[string]string `json:"aux_addresses,omitempty"`
}

// Attachment joins a container to a network.
type Attachment struct {
	Network     Network  `json:"network"`
	Aliases     []string `json:"aliases,omitempty"`
	IPv4Address string   `json:"ipv4_address,omitempty"`
	IPv6Address string   `json:"ipv6_address,omitempty"`
}

// Device passes a host device in. A CDI device has only a Source.
type Device struct {
	Source      string `json:"source"`
	Target      string `json:"target,omitempty"`
	Permissions string `json:"permissions,omitempty"`
}

// GPURequest is one entry of gpus.
type GPURequest struct {
	Driver       string            `json:"driver,omitempty"`
	Count        int               `json:"count,omitempty"` // -1 for all
	DeviceIDs    []string          `json:"device_ids,omitempty"`
	Capabilities []string          `json:"capabilities,omitempty"` // beyond gpu
	Options      map[string]string `json:"options,omitempty"`
}

// Ulimit is a soft and a hard limit.
type Ulimit struct {
	Soft int64 `json:"soft"`
	Hard int64 `json:"hard"`
}

// Logging chooses the engine's log driver.
type Logging struct {
	Driver  string            `json:"driver,omitempty"`
	Options map[string]string `json:"options,omitempty"`
}

// Healthcheck is the engine's own health check. Test starts with CMD, CMD-SHELL or NONE.
type Healthcheck struct {
	Test          []string      `json:"test,omitempty"`
	Interval      time.Duration `json:"interval,omitempty"`
	Timeout       time.Duration `json:"timeout,omitempty"`
	StartPeriod   time.Duration `json:"start_period,omitempty"`
	StartInterval time.Duration `json:"start_interval,omitempty"`
	Retries       int           `json:"retries,omitempty"`
}

// Kind implements Definition.
func (*Container) Kind() Kind { return KindContainer }

// Claims implements Definition.
func (c *Container) Claims(ready Ready) []string {
	var claims []string
	if c.NetworkMode == "host" {
		claims = ready.claims()
	}
	if c.ContainerName != "" {
		claims = append(claims, "name "+c.ContainerName)
	}
	if c.MACAddress != "" {
		claims = append(claims, "mac "+c.MACAddress)
	}
	for _, p := range c.Ports {
		if p.Published != "" {
			claims = append(claims, fmt.Sprintf("port %s/%s", p.Published, p.Protocol))
		}
	}
	for _, m := range c.Mounts {
		if m.Source != "" && !m.ReadOnly {
			claims = append(claims, "volume "+m.Source)
		}
	}
	for _, n := range c.Networks {
		for _, address := range []string{n.IPv4Address, n.IPv6Address} {
			if address != "" {
				claims = append(claims, "address "+address)
			}
		}
	}
	return append(claims, interfaceClaims(c.Interfaces)...)
}
