package builtin

import "maps"

var filters, tests, globals, lookups, stringMethods, listMethods, dictMethods functions

var coreFilters []string

// Some filters look up others, so the tables cannot be initial values.
func init() {
	filters = compile(generalFilters, textFilters, numberFilters, listFilters, selectFilters, setFilters,
		dictFilters, encodingFilters, serialFilters, regexFilters, pathFilters, randomFilters, refusedFilters)
	coreFilters = filters.names()
	maps.Copy(filters, compile(kollaFilters, kollaServiceFilters, kollaNovaFilters))
	filters.addCollection(ipFilters, "ansible.utils.", "ansible.netcommon.")
	filters.addCollection(table{"random_mac(seed?)": randomMAC}, "community.general.")
	tests = compile(valueTests, regexTests, versionTests, refusedTests)
	globals = compile(globalFunctions, lookupGlobals, refusedGlobals)
	lookups = compileLookups()
	stringMethods = compile(stringMethodTable)
	listMethods = compile(listMethodTable)
	dictMethods = compile(dictMethodTable)
}

var (
	// seesUndefined names what may be given undefined values.
	seesUndefined = setOf("default d mandatory ternary defined undefined get")
	// skipsContainers names what does not walk the lists and dicts it is given, or counts that work itself.
	skipsContainers = setOf(`default d mandatory ternary bool length count first last extract get append update
		setdefault defined undefined none string mapping iterable sequence in contains`)
	// keepsMarkup names the filters whose result counts as escaped if their input did.
	keepsMarkup = setOf("string upper lower capitalize center trim indent truncate reverse")
)

// Filter returns the filter called name.
func Filter(name string) *Function { return filters.find("filter", name) }

// Test returns the test called name.
func Test(name string) *Function { return tests.find("test", name) }

// Global returns a function such as range.
func (e *Env) Global(name string) (any, bool) {
	if f := globals[name]; f != nil {
		return f.bound(e, nil), true
	}
	return nil, false
}

// FilterNames lists the filters that ansible-core has too.
func FilterNames() []string { return coreFilters }

// TestNames lists the tests.
func TestNames() []string { return tests.names() }

// GlobalNames lists the global functions.
func GlobalNames() []string { return globals.names() }

const (
	varies      = "its result changes from run to run, which would restart the workload every time; put a fixed value in a variable"
	readsHost   = "it reads the machine, so CI and the host would render different bytes; put the value in a variable"
	unsupported = "refit does not support it"
)

func refuse(why string) func(*call) value {
	return func(c *call) value { panic(c.errorf("%s", why)) }
}

// What is refused fails only when it runs, so it may stay in a branch that is not taken.
var (
	refusedFilters = table{
		"strftime|to_datetime|password_hash|vault(*, **)":                         refuse(varies),
		"expanduser|expandvars|realpath|fileglob(*, **)":                          refuse(readsHost),
		"pprint|striptags|urlize|xmlattr|unvault|win_basename|win_dirname(*, **)": refuse(unsupported),
	}
	refusedTests = table{
		"exists|file|directory|link|link_exists|mount|same_file(*, **)": refuse(readsHost),
	}
	refusedGlobals = table{
		"now|lipsum(*, **)": refuse(varies),
	}
)
