package lab

import "fmt"

// Logrotate has Debian's logrotate rotate the files that match a pattern, now. The method is a directive
// of its config: "copytruncate", or "create" or "nocreate", which rename each file.
func (h *Host) Logrotate(method, pattern string) {
	h.t.Helper()
	config := fmt.Sprintf("%s {\n%s\nrotate 2\nmissingok\nsu root root\n}\n", pattern, method)
	h.Run("sh", "-ec", `umask 022; printf %s "$0" >/run/lab/logrotate.conf; logrotate --force --state /run/lab/logrotate.state /run/lab/logrotate.conf`, config)
}
