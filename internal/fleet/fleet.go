// Package fleet coordinates a site's hosts through etcd. Operators publish revisions and give orders;
// each host's Member turns what etcd says into an Assignment for its loop, and the loop's NodeStatus into writes.
package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	etcd "go.etcd.io/etcd/client/v3"
)

// requestTimeout outlasts an election in etcd.
const requestTimeout = 5 * time.Second

// Fleet is a connection to one site's keys.
type Fleet struct {
	client  *etcd.Client
	options Options
	dial    *dialNotes
	prefix  string
}

func (f *Fleet) noRevision() error {
	return fmt.Errorf("nothing has been pushed yet for %s; `refit fleet push` publishes a directory", cmp.Or(f.Site(), "any site"))
}

// Connect opens a connection, which lasts until Close.
func Connect(ctx context.Context, options Options) (*Fleet, error) {
	config, err := options.config()
	if err != nil {
		return nil, err
	}
	f := &Fleet{options: options, dial: &dialNotes{}}
	config.Context, config.DialOptions = ctx, f.dial.options()
	if f.client, err = etcd.New(config); err != nil {
		return nil, f.explain(err)
	}
	if options.User != "" {
		f.client.Watcher = separateWatches{f.client.Watcher, f.client}
	}
	if options.Site == "" {
		if f.options.Site, err = f.onlySite(ctx); err != nil {
			f.Close()
			return nil, err
		}
	}
	f.prefix = root + f.options.Site + "/"
	return f, nil
}

// Close ends the connection.
func (f *Fleet) Close() { _ = f.client.Close() } // nothing is buffered

// Site names the fleet.
func (f *Fleet) Site() string { return f.options.Site }

func (f *Fleet) onlySite(ctx context.Context) (string, error) {
	found, err := f.get(ctx, sitesPrefix, etcd.WithPrefix())
	if err != nil {
		return "", err
	}
	var sites []string
	for _, kv := range found.Kvs {
		if site := strings.TrimPrefix(string(kv.Key), sitesPrefix); isSiteName(site) {
			sites = append(sites, site)
		}
	}
	if sites == nil {
		sites = f.unlistedSites(ctx)
	}
	switch len(sites) {
	case 0:
		return "", f.noRevision()
	case 1:
		return sites[0], nil
	}
	return "", fmt.Errorf("etcd holds the sites %s; name one with --site", strings.Join(sites, ", "))
}

// unlistedSites finds those whose hosts have returned to an etcd that was wiped. Only a push lists a site.
func (f *Fleet) unlistedSites(ctx context.Context) (sites []string) {
	for from := root; ; {
		found, err := f.get(ctx, from, etcd.WithRange(etcd.GetPrefixRangeEnd(root)), etcd.WithLimit(1), etcd.WithKeysOnly())
		if err != nil || len(found.Kvs) == 0 { // a user may lack the permission, and then names the site
			return sites
		}
		key := string(found.Kvs[0].Key)
		site, _, _ := strings.Cut(strings.TrimPrefix(key, root), "/")
		from = max(etcd.GetPrefixRangeEnd(root+site+"/"), key+"\x00")
		if isSiteName(site) && !strings.HasPrefix(key, sitesPrefix) {
			sites = append(sites, site)
		}
	}
}

func (f *Fleet) get(ctx context.Context, key string, opts ...etcd.OpOption) (*etcd.GetResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	found, err := f.client.Get(ctx, key, opts...)
	return found, f.explain(err)
}

// change is a transaction: ops that take effect only if every condition holds.
type change struct {
	conditions []etcd.Cmp
	ops        []etcd.Op
}

func (c change) and(other change) change {
	return change{slices.Concat(c.conditions, other.conditions), slices.Concat(c.ops, other.ops)}
}

// commit returns etcd's revision after the change, or 0 if a condition did not hold.
func (f *Fleet) commit(ctx context.Context, c change) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	answer, err := f.client.Txn(ctx).If(c.conditions...).Then(c.ops...).Commit()
	if err != nil || !answer.Succeeded {
		return 0, f.explain(err)
	}
	return answer.Header.Revision, nil
}

// unchanged holds while a key is at the version; 0 stands for a missing key.
func (f *Fleet) unchanged(key string, version int64) etcd.Cmp {
	return etcd.Compare(etcd.ModRevision(f.prefix+key), "=", version)
}

// notAfter holds while a key has not been written after the revision.
func (f *Fleet) notAfter(key string, revision int64) etcd.Cmp {
	return etcd.Compare(etcd.ModRevision(f.prefix+key), "<", revision+1)
}

// unwrittenSince holds while no key in a folder has been written after the revision.
func (f *Fleet) unwrittenSince(folder string, revision int64) etcd.Cmp {
	return f.notAfter(folder, revision).WithPrefix()
}

func (f *Fleet) put(key string, value any, opts ...etcd.OpOption) etcd.Op {
	return etcd.OpPut(f.prefix+key, string(encode(value)), opts...)
}

func (f *Fleet) remove(key string, opts ...etcd.OpOption) etcd.Op {
	return etcd.OpDelete(f.prefix+key, opts...)
}

func encode(value any) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err) // only refit's own plain types are passed
	}
	return encoded
}

func (f *Fleet) explain(err error) error {
	where := "etcd at " + strings.Join(f.options.Endpoints, ",")
	is := func(causes ...error) bool {
		return slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(rpctypes.Error(err), cause) })
	}
	switch {
	case err == nil || is(context.Canceled):
		return err
	case is(context.DeadlineExceeded):
		return fmt.Errorf("%s does not answer: %s", where, cmp.Or(f.dial.lastError(), "it is out of reach, or has lost its quorum"))
	case is(rpctypes.ErrUserEmpty, rpctypes.ErrAuthFailed):
		return fmt.Errorf("%s: %w; check --etcd-user and $REFIT_ETCD_PASSWORD", where, err)
	case is(rpctypes.ErrPermissionDenied):
		return fmt.Errorf("%s: %w; grant this user's role the keys under %s that it needs", where, err, root+f.options.Site)
	}
	return fmt.Errorf("%s: %w", where, err)
}
