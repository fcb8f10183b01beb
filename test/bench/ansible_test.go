package bench

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"refit/internal/lab"
)

// playbook writes a play for this host with Ansible's usual speed-ups, and returns the command that runs it.
func playbook(b *testing.B, dir, body string) []string {
	if _, err := exec.LookPath("ansible-playbook"); err != nil {
		b.Skip("needs Ansible on PATH")
	}
	file := filepath.Join(dir, "play.yml")
	write(b, file, "- hosts: all\n  connection: local\n  gather_facts: false\n"+body)
	return []string{
		"env", "LC_ALL=C.UTF-8", "ANSIBLE_PIPELINING=true", "ANSIBLE_PYTHON_INTERPRETER=/usr/bin/python3",
		"ANSIBLE_HOME=" + dir, "ANSIBLE_REMOTE_TEMP=" + dir, "ansible-playbook", "--inventory=localhost,", file,
	}
}

// ansiblePlay is the work as Ansible is given it: it templates each file, and then restarts the
// containers whose file changed.
type ansiblePlay struct {
	dir     string
	command []string
}

func needAnsibleForDocker(b *testing.B) {
	lab.Docker(b)
	if found, _ := exec.Command("env", "LC_ALL=C.UTF-8", "ansible-galaxy", "collection", "list", "community.docker").Output(); !strings.Contains(string(found), "community.docker") {
		b.Skip("needs Ansible's community.docker, which Debian's package `ansible` has")
	}
}

func newAnsiblePlay(b *testing.B) ansiblePlay {
	needAnsibleForDocker(b)
	dir, prefix := b.TempDir(), lab.Site(b)
	command := playbook(b, dir, fmt.Sprintf(`  vars: {title: "c{{ item }}"}
  tasks:
    - template:
        src: "{{ lookup('first_found', ['pages/' ~ title, 'page.j2']) }}"
        dest: "{{ playbook_dir }}/{{ title }}"
      loop: "{{ range(%d) | list }}"
      register: files
    - community.docker.docker_container:
        name: "%s-{{ title }}"
        image: %q
        command: [sh, -c, %q]
        command_handling: correct
        env: {PORT: "{{ (%d + item) | string }}"}
        network_mode: host
        restart_policy: unless-stopped
        volumes: ["{{ playbook_dir }}/{{ title }}:%s:ro"]
        restart: "{{ files.results[item].changed }}"
      loop: "{{ range(%[1]d) | list }}"
`, containers, prefix, image, script, ansiblePorts, pagePath))
	write(b, filepath.Join(dir, "page.j2"), pageTemplate)
	b.Cleanup(func() { run(b, "sh", "-c", `docker ps -aq --filter name="$0" | xargs -r docker rm -f`, prefix) })
	return ansiblePlay{dir, command}
}
