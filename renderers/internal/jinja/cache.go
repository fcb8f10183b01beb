package jinja

import (
	"sync"

	"refit/internal/budget"
	"refit/renderers/internal/jinja/py"
	"refit/renderers/internal/jinja/syntax"
)

// maxCachedBytes of source bound a long-lived Engine, which sees every edit of every template.
const maxCachedBytes = 32 << 20

// Cache holds parsed templates. The text is part of the key, so an edited file is parsed again.
// It is safe for concurrent use, and its zero value is empty.
type Cache struct {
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

// parse pays for each template once, whether or not another Engine has parsed it.
func (e *Engine) parse(path, text string, options syntax.Options) (*syntax.Template, *Error) {
	return e.cache.get(cacheKey{path, text, options}, func(key cacheKey) (*syntax.Template, *Error) {
		if err := e.Budget.Spend(budget.ParsedByte, len(key.text)); err != nil {
			return nil, py.Errorf("%w", err)
		} else if e.Shared != nil {
			return e.Shared.get(key, cacheKey.parse)
		}
		return key.parse()
	})
}

func (key cacheKey) parse() (*syntax.Template, *Error) {
	return syntax.Parse(key.path, key.text, key.options)
}

func (c *Cache) get(key cacheKey, first func(cacheKey) (*syntax.Template, *Error)) (*syntax.Template, *Error) {
	c.mu.RLock()
	parse := c.templates[key]
	c.mu.RUnlock()
	if parse == nil {
		parse = c.add(key, first)
	}
	t, err := parse()
	if err != nil {
		return nil, new(*err) // callers add a place to it
	}
	return t, nil
}

func (c *Cache) add(key cacheKey, first func(cacheKey) (*syntax.Template, *Error)) parsing {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.templates[key]; known != nil {
		return known
	}
	if c.templates == nil || c.bytes > maxCachedBytes {
		c.templates, c.bytes = map[cacheKey]parsing{}, 0
	}
	c.bytes += len(key.text)
	c.templates[key] = sync.OnceValues(func() (*syntax.Template, *Error) { return first(key) })
	return c.templates[key]
}
