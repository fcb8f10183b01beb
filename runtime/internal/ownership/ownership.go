// Package ownership ties an engine's objects to a site and a workload. Its IDs are stored, so they must not change.
package ownership

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strings"
)

// Digest returns ten hex digits that stand for text in a name.
func Digest(text string) string { return fmt.Sprintf("%.5x", sha256.Sum256([]byte(text))) }

// IDPrefix returns the start of the IDs of a workload's instances, or for "" the site's. Digests keep
// a socket's path within the kernel's 107 bytes, and an ID valid as a host name.
func IDPrefix(site, workload string) string {
	prefix := "refit-" + Digest(site) + "-"
	if workload == "" {
		return prefix
	}
	return prefix + Digest(workload) + "-"
}

// NewID returns a random ID for an instance of the workload.
func NewID(site, workload string) string {
	return IDPrefix(site, workload) + strings.ToLower(rand.Text()[:10])
}

// Foreign completes a sentence about an object that site does not own, given the site in its tag.
// A tag that names site itself was inherited by a copy.
func Foreign(site, tagged string) string {
	if tagged != "" && tagged != site {
		return fmt.Sprintf("belongs to site %q", tagged)
	}
	return "was not made by refit"
}
