package spec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
)

const (
	defaultNetbootPort = 8067
	// defaultNetbootTimeout allows for servers that test themselves for minutes.
	defaultNetbootTimeout = 15 * time.Minute
)

type netbootEntry struct {
	Interface linkName     `yaml:"interface,required"`
	Kernel    absolutePath `yaml:"kernel,required"`
	Initrd    absolutePath `yaml:"initrd,required"`
	Cmdline   at[string]   `yaml:"cmdline"`
	Port      portNumber   `yaml:"port"`
	Timeout   at[duration] `yaml:"timeout"`
}

// netboot returns nothing if the key is not written, or is at fault.
func (dir *directory) netboot(scope Scope) (Netboot, []*Problem) {
	var e at[netbootEntry]
	d, values := dir.newDecoder(scope), dir.settings["netboot"]
	if len(values) > 1 {
		d.fail(values[1].pos(), "netboot is defined twice, first at %s; remove one", values[0].pos())
	}
	d.decode(&e, "netboot", values...)
	cmdline := strings.Join(strings.Fields(e.Value.Cmdline.Value), " ")
	if err := checkCmdline(cmdline); err != nil {
		d.failWith(e.Value.Cmdline.Pos, err)
	}
	if timeout := e.Value.Timeout; timeout.Valid && timeout.Value == 0 {
		d.fail(timeout.Pos, "timeout cannot be 0, as every wait has a deadline; write one such as 15m")
	}
	if !e.Valid || d.problems != nil {
		return Netboot{}, d.problems
	}
	return Netboot{
		Interface: string(e.Value.Interface), Kernel: string(e.Value.Kernel), Initrd: string(e.Value.Initrd), Cmdline: cmdline,
		Port: cmp.Or(int(e.Value.Port), defaultNetbootPort), Timeout: cmp.Or(time.Duration(e.Value.Timeout.Value), defaultNetbootTimeout),
	}, nil
}

// checkCmdline refuses what iPXE would not pass on as text, as its scripts have no quoting, and what the installer
// would stop at before it can tell anyone.
func checkCmdline(cmdline string) error {
	const maxCmdline = 1500 // which leaves room for refit's part in the 2048 bytes that Linux takes
	if len(cmdline) > maxCmdline {
		return fmt.Errorf("netboot.cmdline is over %d bytes long; shorten it", maxCmdline)
	}
	for word := range strings.FieldsSeq(cmdline) {
		switch name, value, _ := strings.Cut(word, "="); {
		case strings.ContainsFunc(word, func(r rune) bool { return r > unicode.MaxASCII || unicode.IsControl(r) }):
			return errors.New("netboot.cmdline has a character that is not printable ASCII; remove it")
		case word == "||" || word == "&&" || word == ";" || word[0] == '#':
			return fmt.Errorf("netboot.cmdline has a word that begins with %q, which iPXE would take as part of its script; remove it", word[:1])
		case strings.Contains(word, "${"):
			return errors.New(`netboot.cmdline has "${", which iPXE would take as a variable; remove it`)
		case slices.Contains([]string{"initrd", "rdinit", "refit.url", "refit.mac", "refit.ip"}, name):
			return fmt.Errorf("netboot.cmdline sets %s, which refit sets itself; remove it", name)
		case strings.HasPrefix(name, "refit."):
			if settle, err := time.ParseDuration(value); name != "refit.settle" || err != nil || settle < 0 || settle > 2*time.Minute {
				return fmt.Errorf("netboot.cmdline has %s, but the installer takes only a time to wait for disks, of at most 2m; write one such as refit.settle=30s", word)
			}
		}
	}
	return nil
}

type serverEntry struct {
	BMC  bmcEntry        `yaml:"bmc,required"`
	MAC  at[macAddress]  `yaml:"mac,required"`
	Disk serverDiskEntry `yaml:"disk"`
	UUID at[serverUUID]  `yaml:"uuid"`
	Boot string          `yaml:"boot" enum:"uefi,bios"`
}

type serverDiskEntry struct {
	Serial diskSerial `yaml:"serial,required"`
}

// declaredServer is an entry of servers. It is incomplete if it has problems.
type declaredServer struct {
	Server
	ServerSource
	entry    serverEntry
	problems []*Problem
}

func (dir *directory) server(p pair, scope Scope) *declaredServer {
	s := &declaredServer{ServerSource: ServerSource{Pos: p.key.pos(), Scope: scope}}
	d, name := dir.newDecoder(scope), fmt.Sprintf("server %q", p.name())
	d.onlyLoginsAreSecret = true
	if !workloadNames.MatchString(p.name()) {
		d.fail(s.Pos, "%q cannot name a server; write up to 63 letters, digits, -, _ and ., starting with a letter or digit", p.name())
	}
	var written at[serverEntry]
	if d.decode(&written, name, p.value); !written.Valid && d.problems == nil {
		d.fail(s.Pos, "%s holds nothing; write its bmc, mac and disk under it", name)
	}
	e := written.Value
	s.entry, s.Server = e, Server{
		Name: p.name(), BMC: e.BMC.bmc(&d.report), MAC: string(e.MAC.Value),
		DiskSerial: string(e.Disk.Serial), UUID: string(e.UUID.Value), LegacyBoot: e.Boot == "bios",
	}
	s.problems, s.Err = d.problems, d.err()
	return s
}

// serverUUID is one that tells a server from others.
type serverUUID string

func (v *serverUUID) UnmarshalText(text []byte) error {
	var id uuidText
	if id.UnmarshalText(text) != nil {
		return fmt.Errorf("%q is no UUID; write the one that `dmidecode -s system-uuid` prints on the server", text)
	}
	if strings.Trim(string(id), "0-") == "" || strings.Trim(string(id), "f-") == "" {
		return fmt.Errorf("%s is what firmware reports when it has no UUID, and tells no server from another; give the server one with its vendor's tool", id)
	}
	*v = serverUUID(id)
	return nil
}

// diskSerial is text, also where YAML would read a number.
type diskSerial string

func (v *diskSerial) unmarshalNode(d *decoder, n node, name string) {
	if !d.isScalar(n, name) {
		return
	}
	switch *v = diskSerial(strings.TrimSpace(n.Value)); {
	case mayBeRespelt(n):
		d.fail(n.pos(), "serial must be text, but its template gives %s, which may not be how it was written; put quotes around the variable's value", n.Value)
	case *v == "" || strings.ContainsFunc(string(*v), unicode.IsControl):
		d.fail(n.pos(), "serial cannot be %q; write the disk's serial number, as `lsblk -o NAME,SERIAL` prints it on the server", n.Value)
	}
}

// mayBeRespelt reports whether a template gave a number or a boolean. A variable's 0123 comes out as 83.
func mayBeRespelt(n node) bool {
	return n.expression != nil && (n.Tag == "!!int" || n.Tag == "!!float" || n.Tag == "!!bool")
}
