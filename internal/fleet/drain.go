package fleet

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"
)

// UnknownData stands for that of a replica whose config cannot be rendered on its host.
const UnknownData = "whatever it has, which is not known while its config is invalid there"

// Drain has a host's replicas moved away, and no others placed on it.
func (f *Fleet) Drain(ctx context.Context, host, by string, leaveData bool) error {
	_, err := f.carryOut(ctx, func(o *overview) ([]step, error) {
		if err := cmp.Or(o.checkHost(host), o.checkHead()); err != nil {
			return nil, err
		}
		var stranded []string
		for _, key := range sortedPairs(o.placements) {
			if key.second != host || !o.placements[key].value.Stage.Runs() {
				continue
			} else if !o.alive[host].exists() {
				return nil, fmt.Errorf("%s is silent, so it cannot confirm that its replicas are gone; if it is off, `refit fleet fence %[1]s`", host)
			}
			offer, known := o.reports[host].value.Offers[key.first]
			if !known {
				offer.Data = []string{UnknownData}
			}
			if data := offer.Data; data != nil {
				stranded = append(stranded, fmt.Sprintf("%s (%s)", key.first, strings.Join(data, ", ")))
			}
		}
		if stranded != nil && !leaveData {
			return nil, fmt.Errorf("data does not move, and would stay behind on %s: %s; pass --leave-data to start them empty elsewhere", host, strings.Join(stranded, ", "))
		}
		return []step{{change: f.swap(drainFolder+url.PathEscape(host), o.drains[host].version, order{time.Now().UTC(), by})}}, nil
	})
	return err
}

// Undrain lets a host take replicas again. Those that have moved stay where they are.
func (f *Fleet) Undrain(ctx context.Context, host string) error {
	_, err := f.carryOut(ctx, func(o *overview) ([]step, error) {
		undo := f.swap(drainFolder+url.PathEscape(host), o.drains[host].version, nil)
		return []step{{change: undo.and(f.swap(recalledDrainFolder+url.PathEscape(host), o.recalledDrains[host].version, nil))}}, o.checkHost(host)
	})
	return err
}
