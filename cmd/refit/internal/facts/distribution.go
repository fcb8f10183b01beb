package facts

import (
	"cmp"
	"io/fs"
	"strings"

	"refit/internal/lazy"
)

// distributions has Ansible's name and family for each ID in os-release. Its rules differ for each, so no other is guessed.
var distributions = map[string][2]string{
	"debian":    {"Debian", "Debian"},
	"ubuntu":    {"Ubuntu", "Debian"},
	"almalinux": {"AlmaLinux", "RedHat"},
	"centos":    {"CentOS", "RedHat"},
	"fedora":    {"Fedora", "RedHat"},
	"rhel":      {"RedHat", "RedHat"},
	"rocky":     {"Rocky", "RedHat"},
}

var (
	pointRelease = lazy.MustCompile(`^\d+\.(\d+)$`)
	inBrackets   = lazy.MustCompile(`\((.+)\)`)
)

func (f Facts) addDistribution(root fs.FS) {
	release := map[string]string{}
	for line := range strings.Lines(cmp.Or(read(root, "etc/os-release"), read(root, "usr/lib/os-release"))) {
		if name, value, found := strings.Cut(strings.TrimSpace(line), "="); found {
			release[name] = strings.Trim(value, `"'`)
		}
	}
	names, known := distributions[release["ID"]]
	if !known {
		return
	}
	version := cmp.Or(release["VERSION_ID"], "NA")
	codename, named := release["VERSION_CODENAME"]
	if match := inBrackets.FindStringSubmatch(release["VERSION"]); !named && match != nil {
		codename = match[1]
	} else if !named {
		codename = "NA"
	}
	if match := pointRelease.FindStringSubmatch(read(root, "etc/debian_version")); match != nil && release["ID"] == "debian" {
		version, f["distribution_minor_version"] = match[0], match[1]
	}
	if release["NAME"] == "CentOS Stream" {
		codename = "Stream"
	}
	f["distribution"], f["os_family"], f["distribution_version"], f["distribution_release"] = names[0], names[1], version, codename
	f["distribution_major_version"], _, _ = strings.Cut(version, ".")
}
