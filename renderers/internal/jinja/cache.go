package jinja

import (
	"sync"

	"refit/internal/budget"
	"refit/renderers/internal/jinja/py"
	"refit/renderers/internal/jinja/syntax"
)

// maxCachedBytes of source bound a long-lived Engine, which sees every edit of every template.
const maxCachedBytes = 32 << 20

// cache holds parsed templates. The text is part of the key, so an edited file is parsed again.
type cache struct {
	mu        sync.RWMutex
	templates map[cacheKey]parsing
	bytes     int
}

type cacheKey struct {
	path, text string
	options    syntax.Options
}

// parsing is run once, so that a failure is remembered too and the budget is charged once.
type parsing func() (*syntax.Template, *Error)

func (c *cache) parse(total *budget.Budget, path, text string, options syntax.Options) (*syntax.Template, *Error) {
	key := cacheKey{path, text, options}
	c.mu.RLock()
	parse := c.templates[key]
	c.mu.RUnlock()
	if parse == nil {
		parse = c.add(key, total)
	}
	t, err := parse()
	if err != nil {
		return nil, new(*err) // callers add a place to it
	}
	return t, nil
}

func (c *cache) add(key cacheKey, total *budget.Budget) parsing {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.templates[key]; known != nil {
		return known
	}
	if c.templates == nil || c.bytes > maxCachedBytes {
		c.templates, c.bytes = map[cacheKey]parsing{}, 0
	}
	c.bytes += len(key.text)
	c.templates[key] = sync.OnceValues(func() (*syntax.Template, *Error) {
		if err := total.Spend(budget.ParsedByte, len(key.text)); err != nil {
			return nil, py.Errorf("%w", err)
		}
		return syntax.Parse(key.path, key.text, key.options)
	})
	return c.templates[key]
}
