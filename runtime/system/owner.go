//go:build linux

package system

import (
	"context"
	"errors"
	"os/exec"
	"os/user"
	"strconv"
	"strings"

	"refit/runtime/internal/engineerr"
	"refit/spec"
)

// ownerOf returns nil for a file whose owner was not written. A user without a group has their own.
func ownerOf(ctx context.Context, f spec.File) (*spec.Owner, error) {
	if f.OwnerName == "" {
		return f.Owner, nil
	}
	name, group, hasGroup := strings.Cut(f.OwnerName, ":")
	uid, gid := name, group
	if !isNumber(name) {
		if found, err := user.Lookup(name); err == nil {
			uid, gid = found.Uid, found.Gid
		} else {
			uid, gid = getent(ctx, "passwd", name)
		}
	}
	if hasGroup && isNumber(group) {
		gid = group
	} else if hasGroup {
		if found, err := user.LookupGroup(group); err == nil {
			gid = found.Gid
		} else {
			gid, _ = getent(ctx, "group", group)
		}
	}
	var owner spec.Owner
	var userErr, groupErr error
	owner.UID, userErr = strconv.Atoi(uid)
	owner.GID, groupErr = strconv.Atoi(gid)
	missing := "group " + strconv.Quote(group)
	switch {
	case errors.Join(userErr, groupErr) == nil:
		return &owner, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case userErr != nil:
		missing = "user " + strconv.Quote(name)
	}
	return nil, engineerr.Refused("this host has no %s to own %s; refit makes no users or groups, so add it, or install the package that does", missing, f.Path)
}

func isNumber(text string) bool {
	_, err := strconv.ParseUint(text, 10, 31)
	return err == nil
}

// getent returns the third and fourth fields of an entry, or nothing. A static binary sees only the files in /etc, and not LDAP.
func getent(ctx context.Context, database, name string) (third, fourth string) {
	program, _ := lookPath("getent")
	output, _ := exec.CommandContext(ctx, program, database, name).Output()
	if fields := strings.Split(string(output), ":"); len(fields) >= 4 {
		return fields[2], fields[3]
	}
	return "", ""
}
