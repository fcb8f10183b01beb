//go:build !linux

package installer

// Main returns at once, as the installer runs on Linux.
func Main() {}
