package spec

import (
	"errors"
	"slices"
	"strings"
)

type machineEntry struct {
	commonKeys
	Servers         []at[string]         `yaml:"servers"`
	Image           imageEntry           `yaml:"image,required"`
	Interfaces      []at[interfaceEntry] `yaml:"interfaces"`
	UserData        documentEntry        `yaml:"user_data"`
	StopGracePeriod *duration            `yaml:"stop_grace_period"`
}

type imageEntry struct {
	Path   imagePath      `yaml:"path,short,choice"`
	URL    at[webAddress] `yaml:"url,choice"`
	SHA256 at[sha256Text] `yaml:"sha256"`
}

// imagePath is the short form of the key, so its error also names the other form.
type imagePath absolutePath

func (v *imagePath) UnmarshalText(text []byte) error {
	if strings.Contains(string(text), "://") {
		return errors.New("a download needs its digest; write `image: {url: URL, sha256: DIGEST}`")
	}
	return (*absolutePath)(v).UnmarshalText(text)
}

func (*machineEntry) refusal(key string) string {
	return map[string]string{
		"check":          "refit runs no command on a machine; remove check",
		"job":            "a machine does not run to an end; remove job",
		"network_config": "refit writes a machine's network config, as it must know the address; use interfaces",
		"server":         "write `servers`, which takes one name or a list of them",
		"bmc":            "bmc belongs to a server; move it to an entry of the top-level `servers`",
		"disk":           "disk belongs to a server; move it to an entry of the top-level `servers`",
	}[key]
}

func (e *machineEntry) define(w *draft) Definition {
	wellWritten, image := len(w.problems) == 0, e.Image
	m := &Machine{
		Image:           Base{Path: string(image.Path), URL: string(image.URL.Value), SHA256: string(image.SHA256.Value)},
		StopGracePeriod: ownGracePeriod(e.StopGracePeriod),
	}
	for _, server := range e.Servers {
		if slices.Contains(w.Rules.Servers, server.Value) {
			w.fail(server.Pos, "server %q is listed twice; remove one", server.Value)
			continue
		}
		w.Rules.Servers, w.servers = append(w.Rules.Servers, server.Value), append(w.servers, server)
	}
	m.Interfaces = e.interfaces(w)
	w.guestFiles(e.Files, map[string]documentEntry{UserDataPath: e.UserData})

	if wellWritten { // or what seems to be missing may only be misspelt
		if image.URL.Valid && !image.SHA256.Valid {
			w.fail(image.URL.Pos, "an image from a url needs its sha256; add the 64 digits that sha256sum prints")
		}
		if len(e.Servers) == 0 {
			w.fail(w.Pos, "%s has no servers; list those that it may be installed on, such as `servers: [rack1-a]`", w)
		}
		if len(e.Interfaces) == 0 {
			w.fail(w.Pos, "%s has no interfaces; add one for the port that boots from the network, such as `interfaces: [{bridge: br0, address: auto}]`", w)
		}
	}
	if len(w.Rules.Ready.Exec) > 0 {
		w.fail(e.Ready.Pos, "refit runs no command on a machine; use port in place of exec")
	}
	if replicas := e.Placement.Replicas; replicas.Valid {
		w.fail(replicas.Pos, "one host drives a machine, and keeps the record of its install; remove replicas, and name that host")
	}
	return m
}

func (e *machineEntry) interfaces(w *draft) []Interface {
	const ownMAC = "the first interface is the port that boots from the network, and has the `mac` of whichever server holds the machine; remove mac here"
	onNetwork := func(entry at[interfaceEntry]) bool { return entry.Value.Network != "" }
	if i := slices.IndexFunc(e.Interfaces, onNetwork); i >= 0 {
		w.fail(e.Interfaces[i].Pos, "a machine cannot join a network of libvirt or LXD; write `bridge`, with the one that stands for its LAN")
		return nil
	}
	links := w.interfaces(e.Interfaces, AutoAddress)
	for i, link := range links {
		switch entry := e.Interfaces[i]; {
		case i == 0 && link.MAC != "":
			w.fail(entry.Value.MAC.Pos, ownMAC)
		case i == 0 && link.Address == "":
			w.fail(entry.Pos, "refit must know where to ask a machine for its proof, so the first interface cannot use DHCP; write auto, or an address such as 10.0.0.7/24")
		case i == 0:
		case link.MAC == "":
			w.fail(entry.Pos, "refit cannot tell which of the server's ports this interface is; add that port's mac")
		case len(w.servers) > 1:
			w.fail(entry.Value.MAC.Pos, "this mac belongs to one server, but %s lists %d; list only that one, or keep only the first interface", w, len(w.servers))
		}
	}
	return links
}
