// Package ps finds and signals processes. It reads /proc itself, as procfs imports more than package supervise may.
package ps
