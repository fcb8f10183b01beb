// Package runas lets a command, or one thread, act as another user.
package runas
