package py

// WithSource notes the text that a list or dict was read from, and returns it.
func WithSource(v Value, text string) Value {
	switch v := v.(type) {
	case *List:
		v.source = text
	case *Dict:
		v.source = text
	}
	return v
}

// Source returns the text that WithSource noted, or "".
func Source(v Value) string {
	switch v := v.(type) {
	case *List:
		return v.source
	case *Dict:
		return v.source
	}
	return ""
}
