package spec

import (
	"gopkg.in/yaml.v3"

	"refit/internal/budget"
)

const (
	// A parsed file takes up to a hundred times its size in memory.
	maxYAMLBytes = 2 << 20
	maxYAMLDepth = 100
	// Linux gives a program no more than 2 MiB of arguments and environment.
	maxEnvBytes    = 1 << 20
	maxPresetChain = 100
	maxFolderDepth = 32
	maxRoles       = 100
	maxGroupDepth  = 100
)

// afford pays for work that is about to be done. If it cannot, what was being read is invalid.
func (r *report) afford(work budget.Work, n int) bool {
	err := r.budget.Spend(work, n)
	if err != nil {
		r.problems = append(r.problems, &Problem{Pos: Pos{File: mainFile}, Message: err.Error()})
	}
	return err == nil
}

// newDecoder returns one that keeps its own problems, and shares the directory's budget.
func (dir *directory) newDecoder(scope Scope) decoder {
	return decoder{report: report{budget: dir.budget}, scope: scope}
}

// affordNodes pays for one pass over the nodes' text and direct children.
func (r *report) affordNodes(nodes ...node) bool {
	values, bytes := len(nodes), 0
	for _, n := range nodes {
		values, bytes = values+len(n.Content)/2, bytes+len(n.Value)
		for i := 0; n.isMap() && i < len(n.Content); i += 2 {
			bytes += len(n.Content[i].Value)
		}
	}
	return r.afford(budget.Value, values) && r.afford(budget.HeldByte, bytes)
}

// affordProblem also tells when to stop collecting them.
func (r *report) affordProblem(message string) bool {
	return r.afford(budget.Problem, 1) && r.afford(budget.ParsedByte, len(message))
}

// checkShape refuses a file that has too many values, or nests them too deeply.
func (p *parser) checkShape(n *yaml.Node, depth int) bool {
	if depth > maxYAMLDepth {
		p.fail(p.pos(n), "lists and maps are nested more than %d deep; flatten them", maxYAMLDepth)
		return false
	}
	for _, child := range n.Content {
		if !p.checkShape(child, depth+1) {
			return false
		}
	}
	return p.afford(budget.Value, len(n.Content))
}

// aliasWeight counts a long string as several values, as each of its users works through it.
func aliasWeight(n *yaml.Node) int { return 1 + len(n.Value)/64 }
