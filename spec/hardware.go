package spec

import "time"

// Hardware is the physical servers that a host may use, and how they boot from it. It lies outside every hash.
type Hardware struct {
	// Netboot is empty unless it was written. A valid machine has it.
	Netboot Netboot
	// Servers are sorted by name. They are those that the host's machines list, and those that no machine lists.
	Servers []Server
}

// Netboot says where refit answers a server that boots from the network, and with what.
type Netboot struct {
	Interface string `json:"interface"`
	// Kernel and Initrd are absolute paths on the host. The installer runs on them.
	Kernel string `json:"kernel"`
	Initrd string `json:"initrd"`
	// Cmdline is added to the installer's kernel command line.
	Cmdline string `json:"cmdline,omitempty"`
	// Port is that of refit's HTTP server, and Timeout is how long a server may take from power-on to the installer's
	// first report. Load fills in the default of each.
	Port    int           `json:"port"`
	Timeout time.Duration `json:"timeout"`
}

// Server is one physical computer.
type Server struct {
	Name string `json:"name"`
	BMC  BMC    `json:"bmc"`
	// MAC is in lower case. It is that of the port that boots from the network.
	MAC string `json:"mac"`
	// DiskSerial names the one disk that refit may write. It may be empty only if no valid machine lists the server.
	DiskSerial string `json:"disk_serial"`
	// UUID is the firmware's, in lower case. It is empty unless it was written.
	UUID string `json:"uuid,omitempty"`
	// LegacyBoot asks the BMC for a BIOS boot, and not one by UEFI.
	LegacyBoot bool `json:"legacy_boot,omitempty"`
}

// ServerSource says where a server came from.
type ServerSource struct {
	Pos Pos
	// Scope holds the variables that it was made with.
	Scope Scope
	// Err lists what is wrong with it, which Load reports too.
	Err error
}

// BMC says how to reach a server's management controller.
type BMC struct {
	// URL is ipmi://HOST[:PORT], or redfish://HOST[:PORT][/PATH-OF-THE-SYSTEM].
	URL      string `json:"url"`
	Username string `json:"username"`
	Password string `json:"password"`
	// Sealed says why the login's secrets could not be had, and what to do. Username and Password are then empty,
	// so the BMC must not be dialled with them, and they must not take the place of stored ones.
	Sealed string `json:"-"`
	// Fingerprint pins Redfish's certificate by its SHA-256, in lower-case hex. Insecure waives the verification.
	Fingerprint string `json:"fingerprint,omitempty"`
	Insecure    bool   `json:"insecure,omitempty"`
	// CipherSuite is IPMI's; 0 lets refit choose.
	CipherSuite int `json:"cipher_suite,omitempty"`
}
