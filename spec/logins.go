package spec

import (
	"cmp"
	"errors"
	"io/fs"
	"net"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"refit/internal/lazy"
)

// Login says how ssh reaches one host. What is empty is left to ssh's own config.
type Login struct {
	// Host is the name in the directory, and Groups are its groups.
	Host   string
	Groups []string
	// Address is a name or an IP address.
	Address, User string
	Port          int
	KeyFile       string
	// Err says why the host cannot be reached like this.
	Err      error
	Warnings []*Problem
}

// ssh puts both into the shell commands of a user's config, so neither may hold what a shell acts on.
var (
	sshAddresses = lazy.MustCompile(`^[\w:][\w.:%+-]{0,254}$`)
	sshUsers     = lazy.MustCompile(`^\w[\w.@+-]{0,254}$`)
)

// destination is the value of a host's `ssh`.
type destination struct {
	user, address string
	port          int
}

func (d *destination) UnmarshalText(text []byte) error {
	rest, valid := strings.TrimPrefix(string(text), "ssh://"), true
	if i := strings.LastIndex(rest, "@"); i >= 0 {
		d.user, rest, valid = rest[:i], rest[i+1:], sshUsers.MatchString(rest[:i])
	}
	if address, port, err := net.SplitHostPort(rest); err == nil {
		rest, d.port = address, sshPort(port)
		valid = valid && d.port != 0
	} else if strings.HasPrefix(rest, "[") && strings.HasSuffix(rest, "]") {
		rest = rest[1 : len(rest)-1]
	}
	if d.address = rest; !valid || !sshAddresses.MatchString(rest) {
		return errors.New("write a destination such as node1, admin@10.0.0.11 or admin@10.0.0.11:2222, and put options in ssh's own config")
	}
	return nil
}

// sshPort is 0 for text that is none.
func sshPort(text string) int {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0
	}
	return int(port)
}

// Logins returns those of the hosts that the directory lists, and names its groups. With an error, they are as far as it can be read.
func Logins(fsys fs.FS, expander Expander) (logins []Login, groups []string, err error) {
	names := Hosts(fsys)
	dir := newDirectory(fsys)
	if !dir.readMain() {
		return nil, nil, dir.err()
	}
	if dir.readDropIns(); names == nil {
		dir.hierarchy()
		return nil, nil, dir.err()
	}
	inv := dir.inventory(names[0], expander)
	for _, host := range inv.hosts {
		r := loginReader{decoder: dir.newDecoder(expander(inv.context(host))), host: host}
		logins = append(logins, r.read(inv.written.hostByName[host.Name]))
	}
	return logins, inv.groupNames, cmp.Or(dir.budget.Err(), dir.err())
}

// loginReader reads Ansible's connection variables.
type loginReader struct {
	decoder
	host *Host
}

func (r *loginReader) read(written *member) Login {
	own := written.ssh.Value
	login := Login{Host: r.host.Name, Groups: r.host.Groups, Address: own.address, User: own.user, Port: own.port}
	if written.ssh.Pos == (Pos{}) {
		address, user := r.variable("ansible_ssh_host", "ansible_host"), r.variable("ansible_ssh_user", "ansible_user")
		if login.Address = cmp.Or(address.Value, r.host.Name); !sshAddresses.MatchString(login.Address) {
			r.fail(cmp.Or(address.Pos, written.pos), "ssh cannot connect to %q; give host %q a name or an IP address in ansible_host", login.Address, r.host.Name)
		}
		if login.User = user.Value; user.Value != "" && !sshUsers.MatchString(user.Value) {
			r.fail(user.Pos, "%q cannot be passed to ssh as a user; correct it, or name the user in ssh's own config", user.Value)
		}
		if how := r.variable("ansible_connection"); !slices.Contains([]string{"", "ssh", "smart", "paramiko", "ansible.builtin.ssh"}, how.Value) {
			r.fail(how.Pos, "host %q has the connection %q, not ssh; leave it out with --limit '!%[1]s', and run refit on it without --ssh", r.host.Name, how.Value)
		}
	} else if !written.ssh.Valid {
		r.fail(written.ssh.Pos, "host %q has no destination in ssh; write one such as admin@10.0.0.11, or remove the key", r.host.Name)
	}
	if port := r.variable("ansible_ssh_port", "ansible_port"); port.Value != "" && login.Port == 0 {
		if login.Port = sshPort(port.Value); login.Port == 0 {
			r.fail(port.Pos, "%q is no port; write a number from 1 to 65535", port.Value)
		}
	}
	login.KeyFile = r.variable("ansible_ssh_private_key_file", "ansible_private_key_file").Value
	// Options can run commands on this machine and turn off the check of host keys, so a directory does not get to set them.
	for _, name := range []string{"ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args"} {
		if v := r.defined(name); v != nil {
			r.warn(v.Pos, "--ssh does not use %s; put those options in ssh's own config", name)
		}
	}
	login.Err, login.Warnings = r.err(), r.warnings
	return login
}

func (r *loginReader) defined(name string) *Var {
	for _, layer := range slices.Backward(slices.Concat(r.host.Vars, r.host.ExtraVars)) {
		if layer[name] != nil {
			return layer[name]
		}
	}
	return nil
}

// variable expands the first of the names that the host has.
func (r *loginReader) variable(names ...string) at[string] {
	for _, name := range names {
		v := r.defined(name)
		if v == nil {
			continue
		}
		switch value, err := r.scope.Expand("{{ "+name+" }}", v.Pos); {
		case err != nil:
			r.failWith(v.Pos, err)
		case value == nil || value.Tag == "!!null":
		case value.Kind != yaml.ScalarNode:
			r.fail(v.Pos, "%s holds a list or a map; write one value", name)
		default:
			return at[string]{Value: value.Value, Pos: v.Pos, Valid: true}
		}
	}
	return at[string]{}
}
