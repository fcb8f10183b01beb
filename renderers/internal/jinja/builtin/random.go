package builtin

import (
	"fmt"
	"math/big"
	"slices"
	"strings"

	"refit/internal/lazy"
	"refit/renderers/internal/jinja/py"
)

var randomFilters = table{
	"random(start?, step?, seed?)": random,
	"shuffle(seed?)":               shuffle,
}

const needsSeed = "without a seed its result changes from run to run, which would restart the workload every time; " +
	"pass one, such as seed=inventory_hostname"

func (c *call) seeded() *py.Random {
	if c.get("seed") == nil {
		panic(c.errorf(needsSeed))
	}
	return c.NewRandom(c.get("seed"))
}

func random(c *call) value {
	generator := c.seeded()
	if end, isNumber := py.Int(c.in); isNumber {
		return randomNumber(c, generator, end)
	}
	if c.flag("start") || c.flag("step") {
		panic(c.errorf("start and step go only with an integer"))
	}
	if list, isList := c.in.(*py.List); py.IsDict(c.in) || isList && list.Kind() == py.View {
		panic(c.errorf("pass a dict, or its keys or values, through list first"))
	}
	items := c.items()
	if len(items) == 0 {
		panic(c.errorf("there is nothing to choose from"))
	}
	return items[generator.Below(uint64(len(items)))]
}

func randomNumber(c *call, generator *py.Random, end int64) int64 {
	start, step := int64(0), int64(1)
	if c.flag("start") {
		start = py.AsInt(c.get("start"))
	}
	if c.flag("step") {
		step = py.AsInt(c.get("step"))
	}
	if start == end || (start < end) != (step > 0) {
		panic(c.errorf("there is no number from start up to the end"))
	}
	width := new(big.Int).Sub(big.NewInt(end), big.NewInt(start))
	choices := (width.Abs(width).Uint64()-1)/uint64(max(step, -step)) + 1
	return start + step*int64(generator.Below(choices))
}

func shuffle(c *call) value {
	if !c.flag("seed") {
		panic(c.errorf("%s; 0 and '' count as none", needsSeed))
	}
	generator, items := c.seeded(), slices.Clone(c.items())
	for i := len(items) - 1; i > 0; i-- {
		j := generator.Below(uint64(i + 1))
		items[i], items[j] = items[j], items[i]
	}
	return py.NewList(items...)
}

var macPrefix = lazy.MustCompile(`^[0-9a-f]{2}(:[0-9a-f]{2}){0,4}$`)

// randomMAC takes its bytes from one number of ten hex digits.
func randomMAC(c *call) value {
	mac := strings.ToLower(c.self())
	if !macPrefix.MatchString(mac) {
		panic(c.errorf("it needs the first one to five bytes of an address, such as 52:54:00"))
	}
	const lowest, beyond = 1 << 36, 1 << 40
	digits := fmt.Sprintf("%x", lowest+c.seeded().Below(beyond-lowest))
	for ; strings.Count(mac, ":") < 5; digits = digits[2:] {
		mac += ":" + digits[:2]
	}
	return mac
}
