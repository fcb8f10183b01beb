package jinja

import "refit/renderers/internal/jinja/py"

// output collects what a template, a macro or a captured block writes.
type output struct {
	meter  *py.Meter
	buffer py.Buffer
	// written is true even if all that was written is empty.
	written bool
	// sawNoOutput says that a macro or captured block wrote nothing, which Ansible 2.19 makes null.
	sawNoOutput bool

	// keepsLoneValue holds back a list, dict, boolean or omit until something else is written.
	keepsLoneValue bool
	lone           Value
	// startsWritten says that the text begins with the template's own, not with an expression's.
	startsWritten bool
}

func (o *output) write(text string) {
	if o.lone != nil {
		o.buffer.Add(o.meter.Str(o.lone))
	}
	o.keepsLoneValue, o.lone, o.written = false, nil, true
	o.meter.SpendBytes(len(text))
	o.buffer.Add(text)
}

func (o *output) print(v Value) {
	switch v := v.(type) {
	case nil:
		return
	case py.Bytes:
		o.write(string(v))
		return
	case bool, *List, *Dict, Mapping, Omit:
		if o.keepsLoneValue {
			o.keepsLoneValue, o.lone = false, py.WithSource(o.meter.Rebuild(v, false, py.Plain), py.Source(v))
			return
		}
	}
	o.write(o.meter.Str(v))
}

func (o *output) text() string { return o.buffer.String() }

// capture returns what body writes.
func (r *render) capture(body func()) string {
	outer := r.out
	r.out = &output{meter: &r.Meter}
	body()
	text := r.out.text()
	outer.sawNoOutput = outer.sawNoOutput || r.out.sawNoOutput || !r.out.written
	r.out = outer
	return text
}
