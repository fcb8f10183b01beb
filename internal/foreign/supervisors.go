package foreign

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
)

// Supervisor is a systemd unit or a process that starts or stops a container.
type Supervisor struct {
	// Name is such as "the unit kolla-cron-container.service".
	Name string
	// Unit is a unit's own name, and Command what it does to the container, without any options.
	Unit, Command string
	// Kolla is set if it is the unit that Kolla-Ansible writes for the container.
	Kolla bool
	// Active is set if it acts without being asked, now or at the next boot.
	Active bool
	// Remedy is the operator's next step.
	Remedy string
}

// Supervisors looks for the container's supervisors in a host's root folder. It passes over what it may not read.
func Supervisors(host fs.FS, c container.InspectResponse) []Supervisor {
	found := units(host, c)
	if slices.ContainsFunc(found, func(s Supervisor) bool { return s.Active }) {
		return found // an attached process is that unit's
	}
	return append(found, processes(host, c)...)
}

// UnitsNaming is Supervisors for the units that control a container by its name, which need not exist.
func UnitsNaming(host fs.FS, name string) []Supervisor {
	return units(host, container.InspectResponse{ContainerJSONBase: &container.ContainerJSONBase{Name: name}, Config: &container.Config{}})
}

// unitFolders are in systemd's order of precedence.
var unitFolders = []string{"etc/systemd/system", "run/systemd/system", "usr/local/lib/systemd/system", "usr/lib/systemd/system", "lib/systemd/system"}

func units(host fs.FS, c container.InspectResponse) (found []Supervisor) {
	var active []string
	for _, link := range enablingLinks(host) {
		active = append(active, path.Base(link))
	}
	// systemd keeps a link for each unit that runs.
	for _, link := range baseNames(host, "run/systemd/units/invocation:*.service") {
		active = append(active, strings.TrimPrefix(link, "invocation:"))
	}
	names := slices.Concat(active, baseNames(host, "etc/systemd/system/*.service"))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		command := controllingCommand(unitText(host, name), c)
		if command == "" {
			continue
		}
		unit := Supervisor{Name: "the unit " + name, Unit: name, Command: command, Remedy: "change or remove it"}
		unit.Kolla = name == "kolla-"+strings.TrimPrefix(c.Name, "/")+"-container.service"
		if unit.Active = slices.Contains(active, name); unit.Active {
			unit.Remedy = fmt.Sprintf("run `systemctl disable --now %s`, which may stop the container", name)
		}
		found = append(found, unit)
	}
	return found
}

// enablingLinks are those in the folder of another unit, which then starts the one that they name.
func enablingLinks(host fs.FS) (links []string) {
	for _, folder := range unitFolders[:2] {
		for _, pattern := range []string{"*.wants/*.service", "*.requires/*.service"} {
			found, _ := fs.Glob(host, path.Join(folder, pattern)) // the pattern is valid
			links = append(links, found...)
		}
	}
	return links
}

func baseNames(host fs.FS, pattern string) []string {
	names, _ := fs.Glob(host, pattern) // the pattern is valid
	for i, name := range names {
		names[i] = path.Base(name)
	}
	return names
}

// unitText is a unit's file and its drop-ins, with the specifiers for its own name filled in.
func unitText(host fs.FS, name string) string {
	stem := strings.TrimSuffix(name, ".service")
	prefix, instance, _ := strings.Cut(stem, "@")
	var text []byte
search:
	for _, file := range []string{name, prefix + "@.service"} {
		for _, folder := range unitFolders {
			var err error
			if text, err = fs.ReadFile(host, path.Join(folder, file)); err == nil {
				break search
			}
		}
	}
	if len(text) == 0 { // it is masked
		return ""
	}
	dropIns := path.Join(unitFolders[0], name+".d")
	entries, _ := fs.ReadDir(host, dropIns)
	for _, entry := range entries {
		more, _ := fs.ReadFile(host, path.Join(dropIns, entry.Name()))
		text = slices.Concat(text, []byte("\n"), more)
	}
	return strings.NewReplacer("\\\r\n", " ", "\\\n", " ", "%i", instance, "%I", instance, "%n", name, "%N", stem, "%p", prefix).Replace(string(text))
}

// controllingCommand returns the unit's first command that starts or stops the container, or "". It leaves out the options, which may hold secrets.
func controllingCommand(text string, c container.InspectResponse) string {
	var folder string
	var commands [][]string
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(line, "=")
		switch key = strings.TrimSpace(key); {
		case key == "WorkingDirectory":
			folder = strings.Trim(value, "-\" \t\r\n")
		case strings.HasPrefix(key, "Exec"):
			// A line may hold a shell's script.
			for command := range strings.FieldsFuncSeq(value, func(r rune) bool { return strings.ContainsRune(";&|", r) }) {
				commands = append(commands, strings.Fields(strings.NewReplacer(`"`, " ", "'", " ").Replace(command)))
			}
		}
	}
	for _, words := range commands {
		if verb := verbOn(words, c); slices.Contains([]string{"start", "restart", "run", "stop", "kill", "rm"}, verb) {
			program := words[slices.IndexFunc(words, func(word string) bool { return dockerArguments([]string{word, ""}) != nil })]
			return fmt.Sprint(path.Base(strings.TrimLeft(program, execPrefixes)), " ", verb, " ", strings.TrimPrefix(c.Name, "/"))
		} else if startsProject(words, folder, c) {
			return "docker compose up"
		}
	}
	return ""
}

// execPrefixes may stand before the program in a unit's command.
const execPrefixes = "-@+!:"

// dockerArguments are the words after the docker or docker-compose command, if there is one.
func dockerArguments(words []string) []string {
	for i, word := range words {
		switch path.Base(strings.TrimLeft(word, execPrefixes)) {
		case "docker", "podman":
			return words[i+1:]
		case "docker-compose":
			return append([]string{"compose"}, words[i+1:]...)
		}
	}
	return nil
}

var verbs = []string{"start", "restart", "run", "stop", "kill", "rm", "attach", "wait", "exec", "compose"}

// verbOn returns what a docker command does to the container, or "" if it is not about it.
func verbOn(words []string, c container.InspectResponse) string {
	arguments := dockerArguments(words)
	i := slices.IndexFunc(arguments, func(word string) bool { return slices.Contains(verbs, word) })
	if i < 0 {
		return ""
	}
	const shortID = 12
	name, verb, arguments := strings.TrimPrefix(c.Name, "/"), arguments[i], arguments[i+1:]
	named := slices.ContainsFunc(arguments, func(word string) bool {
		return word == name || len(word) >= shortID && strings.HasPrefix(c.ID, word)
	})
	if verb == "run" { // its other words name an image and a command
		named = slices.Contains(flagValues(arguments, "--name"), name)
	}
	if !named {
		return ""
	}
	return verb
}

// startsProject reports whether a command, run in the folder, starts the container's Compose project.
func startsProject(words []string, folder string, c container.InspectResponse) bool {
	arguments, labels := dockerArguments(words), c.Config.Labels
	project := labels["com.docker.compose.project"]
	if project == "" || !slices.Contains(arguments, "compose") || !slices.Contains(arguments, "up") && !slices.Contains(arguments, "start") {
		return false
	}
	if names := flagValues(arguments, "-p", "--project-name"); names != nil {
		return slices.Contains(names, project)
	}
	folders := flagValues(arguments, "--project-directory")
	for _, file := range flagValues(arguments, "-f", "--file") {
		folders = append(folders, path.Dir(file))
	}
	own := append(folders, ".")[0]
	if !path.IsAbs(own) {
		own = path.Join(folder, own)
	}
	return path.Clean(own) == labels["com.docker.compose.project.working_dir"]
}

func flagValues(words []string, flags ...string) (values []string) {
	for i, word := range words {
		switch flag, value, joined := strings.Cut(word, "="); {
		case !slices.Contains(flags, flag):
		case joined:
			values = append(values, value)
		case i+1 < len(words):
			values = append(values, words[i+1])
		}
	}
	return values
}

// processes finds the docker commands that wait for the container to end.
func processes(host fs.FS, c container.InspectResponse) (found []Supervisor) {
	files, _ := fs.Glob(host, "proc/[0-9]*/cmdline") // the pattern is valid
	for _, file := range files {
		line, _ := fs.ReadFile(host, file) // the process may have ended
		words := strings.Split(string(line), "\x00")
		if dockerArguments(words[:min(2, len(words))]) == nil { // such as a shell that only mentions it
			continue
		}
		// `docker start` lasts only if it is attached. The others may as well be somebody's terminal.
		if verb := verbOn(words, c); slices.Contains([]string{"start", "run", "attach", "wait"}, verb) {
			found = append(found, Supervisor{
				Name:   fmt.Sprintf("process %s (`docker %s`)", path.Base(path.Dir(file)), verb),
				Active: verb == "start", Remedy: "end it, and whatever runs it",
			})
		}
	}
	return found
}
