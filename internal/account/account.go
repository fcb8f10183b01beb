// Package account finds this host's users and groups.
package account

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"time"
)

// Account is a user of this host.
type Account struct {
	Name, Home string
	UID, GID   int
	// Groups are all that it is a member of.
	Groups []int
}

// Find resolves USER[:GROUP], each a name or a number. It refuses an account that this process cannot become.
func Find(text string) (*Account, error) {
	name, group, hasGroup := strings.Cut(text, ":")
	a := User(name, hasGroup)
	if _, numeric := number(name); a == nil && numeric {
		return nil, fmt.Errorf("this host has no user with the id %s; create one, or name a group too, as in `user: \"%[1]s:%[1]s\"`", name)
	} else if a == nil {
		return nil, fmt.Errorf("this host has no user %q; create it, as with `useradd --system %[1]s`, or correct `user`", name)
	}
	if hasGroup {
		gid, found := Group(group)
		if !found {
			return nil, fmt.Errorf("this host has no group %q; create it, as with `groupadd --system %[1]s`, or correct `user`", group)
		}
		a.GID = gid
	}
	if os.Geteuid() != 0 && (a.UID != os.Geteuid() || a.GID != os.Getegid()) {
		return nil, fmt.Errorf("only root can run a process as %s; run refit as root, or drop `user`", text)
	}
	return a, nil
}

// User finds a user by name or number, or returns nil. If the caller has a group for it, a number need not be listed.
func User(name string, hasGroup bool) *Account {
	a := listedUser(name)
	if uid, numeric := number(name); a == nil && numeric && hasGroup {
		return &Account{Name: name, Home: "/", UID: uid}
	}
	return a
}

func listedUser(name string) *Account {
	lookup := user.Lookup
	if _, numeric := number(name); numeric {
		lookup = user.LookupId
	}
	var groups []string
	found, err := lookup(name)
	if err == nil {
		groups, _ = found.GroupIds() // without them it has its own group alone
	} else if fields := strings.Split(ask("getent", "passwd", name), ":"); len(fields) == 7 {
		found = &user.User{Username: fields[0], Uid: fields[2], Gid: fields[3], HomeDir: fields[5]}
		groups = strings.Fields(ask("id", "-G", found.Username))
	} else {
		return nil
	}
	uid, uidOK := number(found.Uid)
	gid, gidOK := number(found.Gid)
	if !uidOK || !gidOK {
		return nil
	}
	a := &Account{Name: found.Username, Home: found.HomeDir, UID: uid, GID: gid}
	for _, group := range groups {
		if id, ok := number(group); ok {
			a.Groups = append(a.Groups, id)
		}
	}
	return a
}

// Group finds a group by name. A number need not be listed.
func Group(name string) (gid int, found bool) {
	if gid, numeric := number(name); numeric {
		return gid, true
	} else if group, err := user.LookupGroup(name); err == nil {
		return number(group.Gid)
	} else if fields := strings.Split(ask("getent", "group", name), ":"); len(fields) == 4 {
		return number(fields[2])
	}
	return 0, false
}

// number reads an id. The highest one is none, as the kernel takes it for "leave as it is".
func number(text string) (int, bool) {
	id, err := strconv.ParseUint(text, 10, 32)
	return int(id), err == nil && id < 1<<32-1
}

// ask runs one of the host's programs, which also know the users of LDAP and the like. A static binary reads only /etc.
// It returns "" if there is no answer.
func ask(program, what, name string) string {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	answer, err := exec.CommandContext(ctx, program, what, "--", name).Output()
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(answer))
}
