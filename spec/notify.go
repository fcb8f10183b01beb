package spec

import (
	"net/url"
	"slices"
	"strings"
)

// Notify says who is told of events.
type Notify struct {
	// Pos is that of the first notify key.
	Pos     Pos
	Targets []NotifyTarget
	// Scope holds the variables that the targets were made with.
	Scope Scope
}

// NotifyTarget has either a URL or a Command.
type NotifyTarget struct {
	Pos     Pos
	URL     string
	Command []string
	// On names the events that it gets.
	On []string
}

// Check says what is wrong with the target, or returns nil. It quotes nothing, as a URL is often a password.
// Load leaves it to the caller, who knows whether a secret has its real value.
func (t NotifyTarget) Check() *Problem {
	if t.Command != nil {
		if len(t.Command) == 0 || t.Command[0] == "" {
			return &Problem{Pos: t.Pos, Message: "command is empty; name a program, such as [/usr/local/bin/page]"}
		}
		return nil
	}
	if u, err := url.Parse(t.URL); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return &Problem{Pos: t.Pos, Message: "url is not an HTTP address; write one such as https://example.com/hook"}
	}
	return nil
}

type notifyEntry struct {
	URL     string      `yaml:"url,choice"`
	Command commandLine `yaml:"command,choice"`
	On      []string    `yaml:"on" enum:"failed,rolled_back,unready,recovered,changed"`
}

var defaultNotices = []string{"failed", "rolled_back", "unready", "recovered"}

// notify joins the lists of all spec files.
func (dir *directory) notify(scope Scope) Notify {
	notify, d := Notify{Scope: scope}, dir.newDecoder(scope)
	for i, list := range dir.settings["notify"] {
		if i == 0 {
			notify.Pos = list.pos()
		}
		var entries []at[notifyEntry]
		d.decode(&entries, "notify", list)
		for _, entry := range entries {
			e := entry.Value
			if e.On == nil {
				e.On = slices.Clone(defaultNotices)
			}
			notify.Targets = append(notify.Targets, NotifyTarget{Pos: entry.Pos, URL: strings.TrimSpace(e.URL), Command: e.Command, On: e.On})
		}
	}
	dir.problems = append(dir.problems, d.problems...)
	return notify
}
