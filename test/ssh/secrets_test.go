package ssh

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"refit/internal/lab"
)

// The operator has the key, and even keeps it in the directory.
func secretsAreSentEncrypted(t *testing.T, hosts *lab.SSHHosts) {
	const secret = "correct-horse-battery"
	s := newSite(t, hosts, `
vars_files: [passwords.yml]
system:
  app:
    files: {/etc/app.conf: {content: "password = {{ password }}"}}
    apply: ["true"]
`)
	_, public, _ := strings.Cut(s.OK("secret", "keygen", "--out", s.Path("site.key")).Stderr, "Public key: ")
	s.Write("refit.d/recipients.yaml", "recipients: "+public)
	s.Write("passwords.yml", "password: "+secret+"\n")
	s.OK("secret", "encrypt", "--file", s.Path("passwords.yml"))
	key, sealed := lab.Run(t, "grep", "^AGE-SECRET-KEY", s.Path("site.key")), lab.Run(t, "cat", s.Path("passwords.yml"))
	s.Env = append(s.Env, "REFIT_IDENTITY="+s.Path("site.key"))
	recorded := s.recordSSH()

	said := s.prints(1, "deploy --limit=node1", "node1", "/etc/refit.key")
	s.Nodes[0].Sh("test ! -e /etc/app.conf; umask 077; echo " + key + " >/etc/refit.key")
	said += s.prints(0, "plan --limit=node1") + s.prints(0, "deploy --limit=node1")

	expect(t, "the file", s.Nodes[0].Sh("cat /etc/app.conf"), "password = "+secret)
	traffic := recorded()
	expect(t, "the encrypted value was sent", strings.Contains(traffic, sealed), true)
	expect(t, "the secret was sent or printed", strings.Contains(traffic+said, secret), false)
	expect(t, "the key was sent", strings.Contains(traffic, key), false)
}

// recordSSH returns a function that gives what has gone through ssh since, both ways, with every archive unpacked.
func (s *site) recordSSH() func() string {
	bin, log := s.t.TempDir(), filepath.Join(s.t.TempDir(), "log")
	script := "#!/bin/bash\nset -o pipefail\necho \"$@\" >>" + log + "\ntee -a " + log + ".in | /usr/bin/ssh \"$@\" | tee -a " + log + "\n"
	s.must(os.WriteFile(filepath.Join(bin, "ssh"), []byte(script), 0o755))
	s.Env = append(s.Env, "PATH="+bin+":"+os.Getenv("PATH"))
	return func() string {
		traffic := lab.Run(s.t, "cat", log, log+".in")
		for line := range strings.Lines(traffic) {
			var message struct{ Archive []byte }
			if json.Unmarshal([]byte(line), &message) == nil && message.Archive != nil {
				archive, err := zip.NewReader(bytes.NewReader(message.Archive), int64(len(message.Archive)))
				s.must(err)
				for _, file := range archive.File {
					content, _ := fs.ReadFile(archive, file.Name) // a folder has none
					traffic += string(content)
				}
			}
		}
		return traffic
	}
}
