package importer

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

//go:embed kolla_record.py
var recorderPlugin []byte

// installation is where Kolla-Ansible lies.
type installation struct {
	// playbooks is the folder with site.yml and roles/.
	playbooks string
	program   string
	// checkout is set if Kolla's Python package is not installed, but lies beside the playbooks.
	checkout string
}

func findInstallation(given string) (installation, error) {
	top, err := filepath.Abs(given)
	if err == nil {
		top, err = filepath.EvalSymlinks(top)
	}
	if err != nil {
		return installation{}, fmt.Errorf("cannot find Kolla-Ansible: %w", err)
	}
	var found installation
	for _, folder := range []string{"ansible", "share/kolla-ansible/ansible"} {
		// Ansible names a role by its path without links.
		if folder, err := filepath.EvalSymlinks(filepath.Join(top, folder)); err == nil && exists(filepath.Join(folder, "site.yml")) {
			found.playbooks = folder
		}
	}
	if found.playbooks == "" {
		return found, fmt.Errorf("%s has neither ansible/site.yml nor share/kolla-ansible; name a checkout of Kolla-Ansible, or the virtual environment that it is installed in", given)
	}
	if exists(filepath.Join(top, "kolla_ansible")) {
		found.checkout = top
	}
	if found.program = filepath.Join(top, "bin/ansible-playbook"); !exists(found.program) {
		if found.program, err = exec.LookPath("ansible-playbook"); err != nil {
			return found, fmt.Errorf("%w; run the import where you run kolla-ansible, in its virtual environment if it has one", err)
		}
	}
	return found, nil
}

// recording is what kolla_record.py noted, in the order of the tasks.
type recording struct {
	hosts    []*hostRecord
	roles    []*roleRecord
	files    []*fileRecord
	failures []*failureRecord
	// timezones are by host.
	timezones map[string]string
	// groups are those that tasks made, with their hosts.
	groups map[string][]string
	// partial is set if an option such as --limit or --tags left hosts or tasks out.
	partial bool
}

type hostRecord struct {
	Name  string                     `json:"name"`
	Facts map[string]json.RawMessage `json:"facts"`
	// Ansible is the version that ran, by which refit chooses where releases differ.
	Ansible json.RawMessage `json:"ansible"`
}

// roleRecord has the containers that a role gives a host.
type roleRecord struct {
	Host string `json:"host"`
	Path string `json:"path"`
	// Variable names the dict of the role's services.
	Variable string                   `json:"variable"`
	Services map[string]serviceRecord `json:"services"`
	// HostFolder has a folder for each service, which its container sees as ContainerFolder.
	HostFolder      string `json:"host_folder"`
	ContainerFolder string `json:"container_folder"`
	// Written are the play's variables for the role.
	Written map[string]json.RawMessage `json:"written"`
}

type serviceRecord struct {
	ContainerName string                     `json:"container_name"`
	Image         string                     `json:"image"`
	Volumes       []string                   `json:"volumes"`
	Dimensions    map[string]json.RawMessage `json:"dimensions"`
	// Iterate is set for one that Kolla runs several times.
	Iterate bool `json:"iterate"`
}

// The actions by which a task makes a file.
const (
	actionTemplate  = "template"
	actionMergeINI  = "merge_configs"
	actionMergeYAML = "merge_yaml"
	actionCopy      = "copy"
	actionContent   = "content"
)

type fileRecord struct {
	Host        string `json:"host"`
	Destination string `json:"destination"`
	Mode        string `json:"mode"`
	Content     []byte `json:"content"`
	// TooLarge is set in place of Content.
	TooLarge bool `json:"too_large"`
	// Action is empty for a file that a module makes on the host.
	Action string `json:"action"`
	// Sources are the layers of a merge, or the files of which the first that exists is taken.
	Sources []string `json:"sources"`
	// Text is the template of actionContent.
	Text        string   `json:"text"`
	Compact     bool     `json:"compact"`
	ExtendLists bool     `json:"extend_lists"`
	Roles       []string `json:"roles"`
	// NoLog is how Kolla marks a task that handles a secret.
	NoLog bool `json:"no_log"`
	// Written are variables as the task has them, with their templates. Values are what the run computed.
	Written map[string]json.RawMessage `json:"written"`
	Values  map[string]json.RawMessage `json:"values"`
}

type failureRecord struct {
	Host    string `json:"host"`
	Task    string `json:"task"`
	Message string `json:"message"`
}

// genconfig runs what `kolla-ansible genconfig` runs, but in check mode and with the recorder.
func (k *kollaImport) genconfig(ctx context.Context, scratch string) (*recording, error) {
	plugins, records := filepath.Join(scratch, "plugins"), filepath.Join(scratch, "records")
	for _, folder := range []string{plugins, records} {
		if err := os.Mkdir(folder, 0o700); err != nil {
			return nil, err
		}
	}
	if err := os.WriteFile(filepath.Join(plugins, "refit_record.py"), recorderPlugin, 0o600); err != nil {
		return nil, err
	}
	command := exec.CommandContext(ctx, k.kolla.program, k.genconfigArgs()...)
	command.Cancel, command.WaitDelay = func() error { return command.Process.Signal(syscall.SIGINT) }, 10*time.Second
	command.Env = append(os.Environ(), "REFIT_RECORDS="+records, "ANSIBLE_STDOUT_CALLBACK=refit_record", "PYTHONDONTWRITEBYTECODE=1",
		fmt.Sprint("REFIT_MAX_FILE_BYTES=", maxFileBytes),
		prepended("ANSIBLE_CALLBACK_PLUGINS", plugins),
		"ANSIBLE_LOCAL_TEMP="+filepath.Join(scratch, "tmp"), // where it puts what it has rendered
		"ANSIBLE_STRATEGY=linear", "ANSIBLE_HOST_PATTERN_MISMATCH=ignore", "ANSIBLE_DEPRECATION_WARNINGS=false", "ANSIBLE_NOCOLOR=true")
	if k.kolla.checkout != "" {
		command.Env = append(command.Env, prepended("PYTHONPATH", k.kolla.checkout),
			"PBR_VERSION="+cmp.Or(os.Getenv("PBR_VERSION"), "0.0.0")) // or the package fails to find its own version
	}
	var complaints bytes.Buffer
	command.Stderr = &complaints
	output, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return nil, err
	}
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if role, begun := strings.CutPrefix(lines.Text(), "refit: role "); begun && k.Progress != nil {
			k.Progress(role)
		}
	}
	_, _ = io.Copy(io.Discard, output) // after a line too long to scan
	ending := command.Wait()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	run, err := readRecords(records)
	switch {
	case err != nil:
		return nil, err
	case len(run.failures) > 0:
		first := run.failures[0]
		return nil, k.genconfigError(fmt.Sprintf("the task %q failed for %s: %s", first.Task, first.Host, first.Message))
	case ending != nil:
		const shown = 15
		lines := strings.Split(strings.TrimSpace(complaints.String()), "\n")
		return nil, k.genconfigError(fmt.Sprintf("%v:\n%s", ending, strings.Join(lines[max(0, len(lines)-shown):], "\n")))
	}
	return run, nil
}

func (k *kollaImport) genconfigError(cause string) error {
	folder := k.ConfigDir
	if k.again {
		folder = k.Out
	}
	return fmt.Errorf("nothing was written, as Kolla's genconfig failed: %s", strings.ReplaceAll(k.passwords.mask(cause), k.stage, folder))
}

func prepended(variable, folder string) string {
	return variable + "=" + strings.TrimSuffix(folder+":"+os.Getenv(variable), ":")
}

func (k *kollaImport) genconfigArgs() []string {
	args := []string{"--check", "--inventory", filepath.Join(k.stage, k.inventory)}
	for _, name := range extraVarsFiles(k.own) {
		args = append(args, "-e", "@"+filepath.Join(k.stage, name))
	}
	vars := map[string]string{"kolla_action": "config", "CONFIG_DIR": k.stage}
	if k.movedOverrides != "" {
		vars["node_custom_config"] = filepath.Join(k.stage, overridesFolder)
	}
	fixed, _ := json.Marshal(vars) // text always encodes
	return slices.Concat(args, k.AnsibleArgs, []string{"-e", string(fixed), filepath.Join(k.kolla.playbooks, "site.yml")})
}

// extraVarsFiles are in the order in which kolla-ansible passes them.
func extraVarsFiles(files fileSet) []string {
	names := []string{globalsFile, passwordsFile}
	for _, name := range sortedKeys(files) {
		if path.Dir(name) == globalsFolder && slices.Contains([]string{".yml", ".yaml", ".json"}, path.Ext(name)) {
			names = append(names, name)
		}
	}
	return names
}

func readRecords(folder string) (*recording, error) {
	type record struct {
		Time     int64                        `json:"time"`
		Host     *hostRecord                  `json:"host"`
		Role     *roleRecord                  `json:"role"`
		File     *fileRecord                  `json:"file"`
		Failure  *failureRecord               `json:"failure"`
		Timezone *struct{ Host, Name string } `json:"timezone"`
		Groups   map[string][]string          `json:"groups"`
		Partial  bool                         `json:"partial"`
	}
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	records := make([]record, len(entries))
	for i, entry := range entries {
		data, err := os.ReadFile(filepath.Join(folder, entry.Name()))
		if err == nil {
			err = json.Unmarshal(data, &records[i])
		}
		if err != nil {
			return nil, fmt.Errorf("cannot read what genconfig did: %w", err)
		}
	}
	slices.SortFunc(records, func(a, b record) int { return cmp.Compare(a.Time, b.Time) })
	run := &recording{timezones: map[string]string{}}
	for _, r := range records {
		switch {
		case r.Host != nil:
			run.hosts = append(run.hosts, r.Host)
		case r.Role != nil:
			run.roles = append(run.roles, r.Role)
		case r.File != nil:
			run.files = append(run.files, r.File)
		case r.Timezone != nil:
			run.timezones[r.Timezone.Host] = r.Timezone.Name
		case r.Groups != nil:
			run.groups = r.Groups
		case r.Partial:
			run.partial = true
		case r.Failure != nil:
			run.failures = append(run.failures, r.Failure)
		}
	}
	return run, nil
}
