package crowd

import (
	"bufio"
	"net"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"refit/internal/lab"
)

// startEtcd runs one member beside the test, and returns its URL.
func startEtcd(t testing.TB) string {
	client, peer := freeURL(t), freeURL(t)
	cmd := exec.Command("etcd", "--data-dir", t.TempDir(), "--listen-client-urls", client, "--advertise-client-urls", client, "--listen-peer-urls", peer)
	must(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	lab.Eventually(t, "etcd to answer", func() bool { return exec.Command("etcdctl", "--endpoints", client, "endpoint", "health").Run() == nil })
	return client
}

func freeURL(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, listener.Close())
	return "http://" + listener.Addr().String()
}

// Cost is work of etcd's, by the names in counters.
type Cost map[string]float64

// counters has the beginnings of lines in etcd's /metrics.
var counters = map[string]string{
	"events":   "etcd_debugging_mvcc_events_total ",
	"ranges":   `grpc_server_started_total{grpc_method="Range",`,
	"txns":     `grpc_server_started_total{grpc_method="Txn",`,
	"sent-B":   "etcd_network_client_grpc_sent_bytes_total ",
	"taken-B":  "etcd_network_client_grpc_received_bytes_total ",
	"etcd-cpu": "process_cpu_seconds_total ",
}

// CostPerHost is what etcd says that it did during the work, divided by the hosts.
func (c *Crowd) CostPerHost(work func()) Cost {
	before := c.cost()
	work()
	cost := c.cost()
	for name := range cost {
		cost[name] = (cost[name] - before[name]) / float64(c.Hosts)
	}
	return cost
}

func (c *Crowd) cost() Cost {
	response, err := http.Get(c.etcd + "/metrics")
	must(c.t, err)
	defer func() { _ = response.Body.Close() }()
	cost := Cost{}
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		for name, beginning := range counters {
			if line := lines.Text(); strings.HasPrefix(line, beginning) {
				cost[name], err = strconv.ParseFloat(line[strings.LastIndex(line, " ")+1:], 64)
				must(c.t, err)
			}
		}
	}
	if len(cost) != len(counters) {
		c.t.Fatalf("etcd's metrics have only %v", cost)
	}
	return cost
}
