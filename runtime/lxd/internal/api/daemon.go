package api

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
)

// Product is LXD or Incus.
type Product struct {
	// Name is for messages, and Client and Init are the commands that advice gives.
	Name, Client, Init string
	// prefix begins the names of its variables.
	prefix string
	// logs is where it keeps those, unless they are in its folder.
	logs string
}

var (
	lxd   = Product{"LXD", "lxc", "lxd init", "LXD", "/var/log/lxd"}
	snap  = Product{"LXD", "lxc", "lxd init", "LXD", "/var/snap/lxd/common/lxd/logs"}
	incus = Product{"Incus", "incus", "incus admin init", "INCUS", "/var/log/incus"}
)

// Daemon is one installation of a product.
type Daemon struct {
	Product
	Socket string
	folder string
}

func (p Product) in(folder string) Daemon {
	return Daemon{p, filepath.Join(folder, "unix.socket"), folder}
}

// usual are the places of the snap and of distributions' packages.
var usual = []Daemon{snap.in("/var/snap/lxd/common/lxd"), lxd.in("/var/lib/lxd"), incus.in("/run/incus"), incus.in("/var/lib/incus")}

// Locate finds the daemon. It follows the variables of LXD's and Incus's own clients, or else takes the first
// that is installed.
func Locate() Daemon {
	if d, found := named(); found {
		return d
	} else if all := installed(); len(all) > 0 {
		return all[0]
	}
	return lxd.in("/var/lib/lxd")
}

func named() (Daemon, bool) {
	for _, p := range []Product{lxd, incus} {
		socket, folder := os.Getenv(p.prefix+"_SOCKET"), os.Getenv(p.prefix+"_DIR")
		if socket+folder == "" {
			continue
		}
		d := p.in(cmp.Or(folder, filepath.Dir(socket)))
		d.Socket = cmp.Or(socket, d.Socket)
		// LXD's variables may lead to Incus.
		if i := slices.IndexFunc(usual, func(u Daemon) bool { return u.Socket == d.Socket }); i >= 0 {
			d.Product = usual[i].Product
		}
		return d, true
	}
	return Daemon{}, false
}

// installed returns the usual daemons that have a socket or a database. One that is down must not give way to
// another, whose "none" would pass for the truth.
func installed() []Daemon {
	return slices.DeleteFunc(slices.Clone(usual), func(d Daemon) bool {
		return !exists(d.Socket) && !exists(filepath.Join(d.folder, "database"))
	})
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

// PassedOver returns an installation of the other product, if Locate had to choose with no variable to go by.
func PassedOver() (Daemon, bool) {
	if _, found := named(); !found {
		all := installed()
		if i := slices.IndexFunc(all, func(d Daemon) bool { return d.Name != all[0].Name }); i >= 0 {
			return all[i], true
		}
	}
	return Daemon{}, false
}

// Setting is the variable, with its value, that makes Locate find this daemon.
func (d Daemon) Setting() string { return d.prefix + "_DIR=" + d.folder }

// howToStart is the advice for a daemon that does not listen.
func howToStart() string {
	if other, found := PassedOver(); found {
		return "start it, or set " + other.Setting() + " to use " + other.Name
	} else if _, found := named(); !found && len(installed()) == 0 {
		return "install LXD or Incus, or set LXD_DIR or INCUS_DIR"
	}
	return "start it, or set " + Locate().prefix + "_DIR"
}

// ConsoleFile is where the daemon keeps a container's console. The API is no use for that: reading
// the console there empties it, for every other reader too.
func ConsoleFile(container string) string {
	d := Locate()
	folder := filepath.Join(d.folder, "logs", container)
	if !exists(folder) {
		folder = filepath.Join(d.logs, container)
	}
	return filepath.Join(folder, "console.log")
}
