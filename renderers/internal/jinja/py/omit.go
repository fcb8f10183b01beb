package py

// Omit is Ansible's omit. It can be stored and compared, and stands for a key or item that is not written.
type Omit struct{}

// IsOmit reports whether v is omit.
func IsOmit(v Value) bool {
	_, ok := v.(Omit)
	return ok
}
