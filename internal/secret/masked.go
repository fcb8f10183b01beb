package secret

// MaskedError stands in for an error whose own text may quote a secret.
type MaskedError struct {
	Text  string
	Cause error
}

func (e *MaskedError) Error() string { return e.Text }
func (e *MaskedError) Unwrap() error { return e.Cause }
