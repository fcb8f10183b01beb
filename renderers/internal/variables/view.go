package variables

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"gopkg.in/yaml.v3"

	"refit/internal/budget"
	"refit/internal/secret"
	"refit/internal/sops"
	"refit/renderers/internal/jinja"
	"refit/renderers/internal/snapshot"
	"refit/spec"
)

const (
	labelPrefix = "variable "
	// maxDepth bounds a chain of variables that use each other.
	maxDepth = 100
)

// view is the variables of one host, as a jinja.Mapping.
type view struct {
	scope *Scope
	host  *spec.Host
	// prefix is "" for the workload's own view, and else such as "hostvars[node1]."
	prefix string
	known  map[string]*evaluation
	// under and over are the own view's layers, made on first use.
	under, over []spec.Vars
}

// evaluation is the outcome of asking for one name.
type evaluation struct {
	label   string
	value   jinja.Value
	defined bool
	err     error
	// inputs has this variable and all that it uses, directly or not.
	inputs  Inputs
	secrets map[string]string
	origin
}

func newView(s *Scope, host *spec.Host, prefix string) *view {
	return &view{scope: s, host: host, prefix: prefix, known: map[string]*evaluation{}}
}

func (v *view) isOwn() bool { return v.prefix == "" }

// layers run from the lowest precedence to the highest. The host's facts lie between the two lists.
func (v *view) layers() (under, over []spec.Vars) {
	if context := &v.scope.context; v.isOwn() && v.over == nil {
		for _, role := range context.Roles {
			under, over = append(under, role.Defaults), append(over, role.Vars)
		}
		v.under, v.over = append(under, v.host.Vars...), slices.Concat(over, []spec.Vars{context.Vars, context.FileVars}, v.host.ExtraVars)
	} else if !v.isOwn() {
		return v.host.Vars, v.host.ExtraVars
	}
	return v.under, v.over
}

func (v *view) topmost(layers []spec.Vars, name string) *spec.Var {
	for _, layer := range slices.Backward(layers) {
		if written := cmp.Or(layer[secret.AnyName], layer[name]); written != nil && (v.isOwn() || !slices.Contains(v.scope.hidden, written)) {
			return written
		}
	}
	return nil
}

// Keys implements jinja.Mapping.
func (v *view) Keys() []string {
	names := append(v.builtinNames(), v.factNames()...)
	for _, layer := range slices.Concat(v.layers()) {
		names = slices.AppendSeq(names, maps.Keys(layer))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Get implements jinja.Mapping.
func (v *view) Get(name string) (jinja.Value, bool, error) {
	e := v.known[name]
	if e == nil {
		e = v.lookUp(name)
		v.known[name] = e
		v.scope.noteSecrets(e.secrets)
	}
	if len(e.secrets) > 0 {
		*v.scope.usedSecret = true
	}
	if inputs := v.scope.inputs; inputs != nil {
		if _, noted := inputs[e.label]; !noted {
			maps.Copy(inputs, e.inputs)
			v.scope.pay(len(e.inputs))
		}
	}
	return e.value, e.defined, e.err
}

func (v *view) evaluate(name string, e *evaluation) {
	if v.isOwn() {
		if e.value, e.defined = v.scope.given.Get(name); e.defined {
			return
		}
	}
	under, over := v.layers()
	written, work := v.topmost(over, name), budget.ParsedByte
	var noFacts error
	if written == nil {
		if written, noFacts = v.fact(name); written != nil {
			work = budget.ScannedByte // as it holds no template
		} else if noFacts == nil || errors.Is(noFacts, spec.ErrNoFacts) {
			written = v.topmost(under, name)
		}
	}
	if written == nil || secret.IsVaultTag(written.Value.Tag) && slices.Contains(v.builtinNames(), name) {
		var digest string
		if e.value, digest = v.builtin(name); e.value == nil {
			e.value, digest, e.err = v.special(name)
		}
		if e.defined, v.scope.inputs[e.label] = e.value != nil, digest; !e.defined && e.err == nil {
			e.err = noFacts
		}
		return
	}
	// The digest is of the variable as written, so that a change is put down to the one that was edited.
	text := appendNode(nil, written.Value)
	v.scope.inputs[e.label] = snapshot.Digest(text)
	if e.err = v.scope.site.files.Budget.Spend(work, len(text)); e.err == nil {
		e.value, e.err = v.valueOfAny(written)
	}
	e.defined = e.err == nil
}

func appendNode(data []byte, n *yaml.Node) []byte {
	data = fmt.Appendf(data, "%s %d %d %s", n.Tag, len(n.Content), len(n.Value), n.Value)
	for _, child := range n.Content {
		data = appendNode(data, child)
	}
	return data
}

func (v *view) valueOf(written *spec.Var) (jinja.Value, error) {
	s, name := v.scope, v.prefix+written.Name
	if first := slices.Index(s.pending, name); first >= 0 {
		return nil, newCycleError(s.pending[first:], written.Pos)
	}
	if len(s.pending) >= maxDepth {
		return nil, &spec.Problem{Pos: written.Pos, Message: fmt.Sprintf("variables use each other more than %d deep; shorten the chain", maxDepth)}
	}
	s.pending = append(s.pending, name)
	converting, usedSecret := s.converting, s.usedSecret
	defer func() { s.pending, s.converting, s.usedSecret = s.pending[:len(s.pending)-1], converting, usedSecret }()
	value, err := jinja.FromYAML(written.Value, func(n *yaml.Node) (jinja.Value, error) {
		switch pos := (spec.Pos{File: written.Pos.File, Line: n.Line, Column: n.Column}); {
		case n.Tag == "!raw":
			return n.Value, nil
		case secret.IsTag(n.Tag), n.Tag == secret.SOPSTag, secret.IsVaultTag(n.Tag):
			return s.secretValue(name, n, pos)
		case sops.IsValue(n.Value):
			return nil, &spec.Problem{Pos: pos, Message: name + " " + sops.NoMetadata + ", or write !raw before a value that is meant to stay encrypted"}
		}
		s.converting, s.usedSecret = conversion{written.Name, textPos(written.Pos.File, n)}, new(false)
		value, err := s.site.engine.Expand(n.Value, s.load, v)
		return value, locate(err, textPos(written.Pos.File, n))
	})
	return value, locate(err, written.Pos)
}

// textPos is where a string's text begins: for a block scalar, on the line after its `|`.
func textPos(file string, n *yaml.Node) spec.Pos {
	if n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
		return spec.Pos{File: file, Line: n.Line + 1}
	}
	return spec.Pos{File: file, Line: n.Line, Column: n.Column}
}
