package netfilter

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// nftObject has the fields of a table, chain, set, map or rule that matter here. See libnftables-json(5).
type nftObject struct {
	Family, Name, Chain, Hook, Policy, Comment string
	Handle                                     int
	Flags                                      json.RawMessage
	Elem                                       []json.RawMessage
	Expr                                       []nftStatement
}

// nftStatement has one key, which is its kind.
type nftStatement map[string]json.RawMessage

// nftSets has the elements of a table's named sets and maps.
type nftSets map[string][]json.RawMessage

// ParseNftables reads what `nft --json list` prints.
func ParseNftables(listing string) ([]Table, error) {
	var listed struct {
		Nftables []struct{ Table, Chain, Set, Map, Rule *nftObject }
	}
	if err := json.Unmarshal([]byte(listing), &listed); err != nil {
		return nil, fmt.Errorf("reading what nft lists: %w", err)
	}
	var tables []Table
	var t *Table
	var sets nftSets
	for _, item := range listed.Nftables { // each table is followed by what it has, the rules last
		switch {
		case item.Table != nil:
			// Any flag is taken for `owner`, as nft 1.0 garbles their names.
			tables = append(tables, Table{Family: item.Table.Family, Name: item.Table.Name, Owned: item.Table.Flags != nil, Chains: map[string][]Rule{}})
			t, sets = &tables[len(tables)-1], nftSets{}
		case t == nil:
		case item.Set != nil:
			sets["@"+item.Set.Name] = item.Set.Elem
		case item.Map != nil:
			sets["@"+item.Map.Name] = item.Map.Elem
		case item.Chain != nil && item.Chain.Hook == "forward":
			t.Hooks = append(t.Hooks, Hook{item.Chain.Name, item.Chain.Policy == "drop"})
		case item.Rule != nil:
			t.Chains[item.Rule.Chain] = append(t.Chains[item.Rule.Chain], sets.rulesOf(*item.Rule)...)
		}
	}
	return tables, nil
}

var nftVerdicts = map[string]verdict{"accept": accept, "drop": drop, "reject": drop, "return": leave, "jump": jump, "goto": goTo}

// rulesOf returns one rule, or for a verdict map one for each element.
func (s nftSets) rulesOf(o nftObject) []Rule {
	r := Rule{Comment: o.Comment, Handle: o.Handle}
	for _, statement := range o.Expr {
		switch {
		case statement["match"] != nil:
			match := decoded[struct {
				Op          string
				Left, Right json.RawMessage
			}](statement["match"])
			r.conditions = append(r.conditions, condition{nftField(match.Left), match.Op == "!=", s.values(match.Right)})
		case statement["vmap"] != nil:
			return s.expand(r, statement["vmap"])
		case statement["limit"] != nil, statement["quota"] != nil, statement["xt"] != nil:
			r.conditions = append(r.conditions, condition{field: otherField})
		default:
			r = r.withVerdict(statement)
		}
	}
	return []Rule{r}
}

func (s nftSets) expand(r Rule, vmap json.RawMessage) []Rule {
	var rules []Rule
	lookup := decoded[struct{ Key, Data json.RawMessage }](vmap)
	for _, element := range s.elements(lookup.Data) {
		pair := decoded[[2]json.RawMessage](element)
		one := r.withVerdict(decoded[nftStatement](pair[1]))
		one.conditions = append(slices.Clone(r.conditions), condition{field: nftField(lookup.Key), values: s.values(pair[0])})
		rules = append(rules, one)
	}
	return rules
}

func (r Rule) withVerdict(statement nftStatement) Rule {
	for kind, body := range statement {
		if v, found := nftVerdicts[kind]; found {
			r.verdict, r.target = v, decoded[struct{ Target string }](body).Target
		}
	}
	return r
}

var nftFields = map[string]Field{
	"meta iifname": In, "meta iif": In, "meta oifname": Out, "meta oif": Out, "meta nfproto": Family,
	"meta ibrname": Bridge, "meta obrname": Bridge, "ct state": State, "payload ip saddr": Source, "payload ip daddr": Destination,
}

func nftField(expression json.RawMessage) Field {
	for kind, e := range decoded[map[string]struct{ Key, Protocol, Field string }](expression) {
		return nftFields[strings.Join(strings.Fields(kind+" "+e.Key+" "+e.Protocol+" "+e.Field), " ")]
	}
	return otherField
}

// elements returns those of a set, a list or a set's name. Any other value is its own only element.
func (s nftSets) elements(value json.RawMessage) []json.RawMessage {
	if named, found := s[decoded[string](value)]; found {
		return named
	}
	if listed := slices.Concat(decoded[struct{ Set []json.RawMessage }](value).Set, decoded[[]json.RawMessage](value)); listed != nil {
		return listed
	}
	return []json.RawMessage{value}
}

// values returns the names, addresses and subnets among a value's elements.
func (s nftSets) values(value json.RawMessage) []string {
	type prefix struct {
		Addr string
		Len  int
	}
	var values []string
	for _, element := range s.elements(value) {
		if p := decoded[struct{ Prefix *prefix }](element).Prefix; p != nil {
			values = append(values, fmt.Sprint(p.Addr, "/", p.Len))
		} else if name := decoded[string](element); name != "" {
			values = append(values, name)
		}
	}
	return values
}

// decoded returns the zero value for JSON of another shape, as a value in nft's can have many.
func decoded[T any](data json.RawMessage) (value T) {
	_ = json.Unmarshal(data, &value)
	return value
}
