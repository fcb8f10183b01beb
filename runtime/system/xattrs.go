//go:build linux

package system

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	labelXattr = "security.selinux"
	aclXattr   = "system.posix_acl_access"
)

// xattrs returns the extended attributes of what is at the place, but for the signatures that the kernel makes itself.
func (p *place) xattrs() (map[string][]byte, error) {
	const largest = 64 << 10 // the kernel's limit on a list, and on a value
	buffer := make([]byte, largest)
	n, err := unix.Llistxattr(p.procPath(p.name), buffer)
	if err != nil {
		return nil, pathError("reading the attributes of", p.path(), ignore(err, unix.ENOTSUP))
	}
	all := map[string][]byte{}
	for name := range strings.SplitSeq(string(buffer[:n]), "\x00") {
		if name == "" || name == "security.evm" {
			continue
		}
		if n, err = unix.Lgetxattr(p.procPath(p.name), name, buffer); err != nil {
			return nil, pathError("reading "+name+" of", p.path(), err)
		}
		all[name] = bytes.Clone(buffer[:n])
	}
	return all, nil
}

// setXattrs gives an open file those of n. Without a label of its own, it gets the policy's for the target.
func setXattrs(f *os.File, target string, n node) error {
	fd := int(f.Fd())
	if n.Type == regular && n.Xattrs[aclXattr] == nil {
		_ = unix.Fremovexattr(fd, aclXattr) // one from the folder would let in more users than the mode says
	}
	if n.Xattrs[labelXattr] == nil {
		if label := defaultLabel(target, n.Type); label != "" {
			if err := ignore(unix.Fsetxattr(fd, labelXattr, []byte(label+"\x00"), 0), unix.ENOTSUP); err != nil {
				return fmt.Errorf("labelling %s as %s: %w", target, label, err)
			}
		}
	}
	for name, value := range n.Xattrs {
		// A file system that has one label for all its files takes none.
		if err := ignore(unix.Fsetxattr(fd, name, value, 0), unix.ENOTSUP); err != nil {
			return fmt.Errorf("setting %s of %s: %w", name, target, err)
		}
	}
	return nil
}

// selinuxFile exists where SELinux is on.
var selinuxFile = "/sys/fs/selinux/enforce"

// defaultLabel is "" where there is no SELinux or no rule. The file then has the label that its folder gives.
func defaultLabel(target string, kind nodeType) string {
	if _, err := os.Stat(selinuxFile); err != nil {
		return ""
	}
	mode := "file"
	if kind == folder {
		mode = "dir"
	}
	program, _ := lookPath("matchpathcon")
	output, _ := exec.Command(program, "-N", "-n", "-m", mode, target).Output()
	if label := strings.TrimSpace(string(output)); strings.Contains(label, ":") {
		return label
	}
	return ""
}
