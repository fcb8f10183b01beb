//go:build linux

package system

import (
	"strings"

	"refit/internal/account"
	"refit/runtime/internal/engineerr"
	"refit/spec"
)

// ownerOf returns nil for a file whose owner was not written. A user without a group has their own.
func ownerOf(f spec.File) (*spec.Owner, error) {
	if f.OwnerName == "" {
		return f.Owner, nil
	}
	missing := func(what, name string) error {
		return engineerr.Refused("this host has no %s %q to own %s; refit makes no users or groups, so add it, or install the package that does", what, name, f.Path)
	}
	name, group, hasGroup := strings.Cut(f.OwnerName, ":")
	user := account.User(name, hasGroup)
	if user == nil {
		return nil, missing("user", name)
	} else if !hasGroup {
		return &spec.Owner{UID: user.UID, GID: user.GID}, nil
	}
	gid, found := account.Group(group)
	if !found {
		return nil, missing("group", group)
	}
	return &spec.Owner{UID: user.UID, GID: gid}, nil
}
