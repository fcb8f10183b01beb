// Package system keeps files on the host itself, and the systemd unit or the command that reads them.
//
// An instance is one revision's time in force. A workload's record lists its instances, names the one whose files are
// in place, and has what the host had before. It is written before each change that it would take to undo.
package system
