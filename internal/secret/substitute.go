package secret

import "strings"

const (
	// Placeholder takes the place of every secret in what is hashed and shown.
	Placeholder = "SEALEDVALUE0"
	// StandInPrefix starts what takes the place of a secret where there is no key.
	// It is base64, and has what most filters would alter: both cases, + and /.
	StandInPrefix = "fn5+Pz8/"
)

// IsSubstitute reports whether text holds the placeholder or a stand-in.
func IsSubstitute(text string) bool {
	return strings.Contains(text, Placeholder) || strings.Contains(text, StandInPrefix)
}
