package perhost

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

func names(n int) (hosts []string) {
	for i := range n {
		hosts = append(hosts, fmt.Sprint("h", i))
	}
	return hosts
}

func TestResultsComeInTheOrderOfTheHosts(t *testing.T) {
	hosts, secondDone := names(100), make(chan struct{})
	var got []string
	err := Each(t.Context(), hosts, func(host string) string {
		switch host {
		case "h0":
			<-secondDone
		case "h1":
			defer close(secondDone)
		}
		return strings.ToUpper(host)
	}, func(host, result string) {
		if result == strings.ToUpper(host) {
			got = append(got, host)
		}
	})
	if err != nil || !slices.Equal(got, hosts) {
		t.Fatal(got, err)
	}
}

func TestAnInterruptDoesNotWaitForWorkUnderWay(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	var begun atomic.Int32
	hang := func() int {
		begun.Add(1)
		cancel()
		<-t.Context().Done()
		return 0
	}
	err := Each(ctx, names(100), func(string) int { return hang() }, func(host string, _ int) { t.Error("a result for", host) })
	if !errors.Is(err, context.Canceled) || begun.Load() > mostAtOnce {
		t.Fatalf("%v, with %d begun", err, begun.Load())
	}
	if _, err := Once(ctx, hang); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
}
