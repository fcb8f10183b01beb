package secret

import "errors"

// Ref is a secret as the directory has it.
type Ref struct {
	// Tag is that of a value, or "" for a whole file.
	Tag string
	// Text differs for each ciphertext. It is what follows the tag, or a whole file's digest.
	Text string
	// File is the path in the directory.
	File string
}

// Plain is what stands for a secret in one render.
type Plain struct {
	Text string
	// Typed says that Text is to be read as YAML reads a value without quotes, such as a number.
	Typed bool
	// Missing is set if Text is only a stand-in.
	Missing Missing
}

// Missing is what it would take to decrypt a secret.
type Missing string

// What can be missing.
const (
	MissingKey     Missing = "key"
	MissingSOPSKey Missing = "sops-key"
	MissingSOPS    Missing = "sops"
)

// IsTag reports whether a value with this tag is a secret of age.
func IsTag(tag string) bool { return tag == Tag || tag == TypedTag }

// IsVaultTag reports whether a value with this tag is under Ansible Vault.
func IsVaultTag(tag string) bool { return tag == "!vault" || tag == "!vault-encrypted" }

// ConvertVault is the next step for anything under Ansible Vault.
const ConvertVault = "turn it into refit's secrets with `refit secret from-vault`"

// ErrVault is the cause of the error for reading a file that is under Ansible Vault.
var ErrVault = errors.New("the file is encrypted with Ansible Vault")

// AnyName is the one variable of such a file. It stands for every name that the file may set.
const AnyName = "$ANSIBLE_VAULT"
