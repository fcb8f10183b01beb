package api

import (
	"cmp"
	"os"
	"path/filepath"
)

// installation is where one daemon listens, and where it may keep its logs.
type installation struct {
	socket string
	logs   []string
}

func inFolder(folder string, otherLogs ...string) installation {
	return installation{filepath.Join(folder, "unix.socket"), append([]string{filepath.Join(folder, "logs")}, otherLogs...)}
}

// locate finds the daemon. It follows the variables of LXD's and Incus's own clients, or else takes the first
// that has a socket or a database. A daemon that is down must not give way to another, whose "none" would pass
// for the truth.
func locate() installation {
	for _, daemon := range []struct{ socket, folder, logs string }{
		{os.Getenv("LXD_SOCKET"), os.Getenv("LXD_DIR"), "/var/log/lxd"},
		{os.Getenv("INCUS_SOCKET"), os.Getenv("INCUS_DIR"), "/var/log/incus"},
	} {
		if daemon.socket+daemon.folder != "" {
			named := inFolder(cmp.Or(daemon.folder, filepath.Dir(daemon.socket)), daemon.logs)
			named.socket = cmp.Or(daemon.socket, named.socket)
			return named
		}
	}
	packaged := inFolder("/var/lib/lxd", "/var/log/lxd")
	for _, usual := range []installation{
		inFolder("/var/snap/lxd/common/lxd"), packaged, inFolder("/run/incus", "/var/log/incus"), inFolder("/var/lib/incus", "/var/log/incus"),
	} {
		for _, sign := range []string{usual.socket, filepath.Join(filepath.Dir(usual.socket), "database")} {
			if _, err := os.Stat(sign); err == nil {
				return usual
			}
		}
	}
	return packaged
}

// ConsoleFile is where the daemon keeps a container's console. The API is no use for that: reading
// the console there empties it, for every other reader too.
func ConsoleFile(container string) string {
	folders := locate().logs
	folder := folders[len(folders)-1]
	if _, err := os.Stat(filepath.Join(folders[0], container)); err == nil {
		folder = folders[0]
	}
	return filepath.Join(folder, container, "console.log")
}
