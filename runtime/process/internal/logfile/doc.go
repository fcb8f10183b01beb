// Package logfile writes and reads the output of a process.
package logfile
