package remote

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"refit/internal/lazy"
	"refit/spec"
)

// What ssh is given where the user's config is silent.
const (
	connectTimeout = 10 * time.Second
	aliveInterval  = 10 * time.Second
	persistFor     = time.Minute
)

// arguments are ssh's for a login, up to and with the destination. They add to the user's config, and never weaken it.
// Kept says that the connection outlasts the ssh that makes it.
func (d *Dialer) arguments(ctx context.Context, login spec.Login) (args []string, kept bool, err error) {
	var own []string
	if login.User != "" {
		own = append(own, "-l", login.User)
	}
	if login.Port != 0 {
		own = append(own, "-p", strconv.Itoa(login.Port))
	}
	if login.KeyFile != "" {
		own = append(own, "-i", keyPath(d.Dir, login.KeyFile))
	}
	own = append(own, "--", login.Address)

	var complaint bytes.Buffer
	command := exec.CommandContext(ctx, d.ssh, append([]string{"-G"}, own...)...)
	command.Stderr = &complaint
	config, err := command.Output()
	if err != nil {
		return nil, false, fmt.Errorf("ssh cannot read its config: %s", lastWords(complaint.String(), err))
	}
	settings := map[string]string{}
	for line := range strings.Lines(string(config)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		settings[key] = value
	}
	unset := func(key string) bool { return slices.Contains([]string{"", "none", "0"}, settings[key]) }
	// A terminal would garble the messages, and forwardings that are meant for a person's login would collide.
	args = []string{"-T", "-o", "ClearAllForwardings=yes"}
	set := func(format string, value any) { args = append(args, "-o", fmt.Sprintf(format, value)) }
	if unset("connecttimeout") {
		set("ConnectTimeout=%.0f", connectTimeout.Seconds())
	}
	if unset("serveraliveinterval") {
		set("ServerAliveInterval=%.0f", aliveInterval.Seconds())
	}
	if !unset("remotecommand") {
		set("RemoteCommand=%s", "none")
	}
	if kept = d.sockets != "" && unset("controlpath"); kept {
		set("ControlMaster=%s", "auto")
		set("ControlPersist=%.0f", persistFor.Seconds())
		// An edit of the config gets a new connection.
		set("ControlPath=%s", filepath.Join(d.sockets, fmt.Sprintf("%.8x", sha256.Sum256(config))))
	}
	return append(args, own...), kept, nil
}

// Command is what a person would type for the login.
func Command(login spec.Login) string {
	words := []string{"ssh"}
	if login.Port != 0 {
		words = append(words, "-p", strconv.Itoa(login.Port))
	}
	if login.User != "" {
		login.Address = login.User + "@" + login.Address
	}
	return strings.Join(append(words, login.Address), " ")
}

// keyPath is where a login's key file lies. One that starts with ~ is left to ssh.
func keyPath(dir, file string) string {
	if filepath.IsAbs(file) || strings.HasPrefix(file, "~") {
		return file
	}
	return filepath.Join(dir, file)
}

// socketFolders are those that ssh takes literally, and that leave room for its suffix in a socket's address.
var socketFolders = lazy.MustCompile(`^/[\w./@+-]{1,66}$`)

// socketFolder holds the connections that are kept for the next command. It is "" if there is no private place.
func socketFolder() string {
	cache, err := os.UserCacheDir()
	folder := filepath.Join(cache, "refit", "ssh")
	if err != nil || os.Getenv("REFIT_SSH_PERSIST") == "no" || !socketFolders.MatchString(folder) || os.MkdirAll(folder, 0o700) != nil {
		return ""
	}
	if info, err := os.Lstat(folder); err != nil || info.Mode() != os.ModeDir|0o700 || !ownedByMe(info) {
		return ""
	}
	return folder
}

func ownedByMe(info fs.FileInfo) bool { return int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() }
