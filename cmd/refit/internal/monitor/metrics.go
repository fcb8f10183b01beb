package monitor

import (
	"cmp"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"refit/agent"
)

// Metrics are those that last from one scrape to the next. The others come from a snapshot.
type Metrics struct {
	registry *prometheus.Registry
	passes   *prometheus.HistogramVec
}

// NewMetrics returns those of this process.
func NewMetrics(version string) *Metrics {
	m := &Metrics{prometheus.NewRegistry(), prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "refit_pass_duration_seconds", Help: "Time from waking until the directory is read, the engines have answered and the bridges are set.",
		Buckets: []float64{.005, .025, .1, .25, 1, 2.5, 10, 30},
	}, []string{"site"})}
	build := prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "refit_build_info", Help: "Always 1, with refit's version.", ConstLabels: prometheus.Labels{"version": version},
	})
	build.Set(1)
	m.registry.MustRegister(m.passes, build, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// ObservePass records how long a pass took. It is passed to agent.NewMonitor.
func (m *Metrics) ObservePass(site string, took time.Duration) {
	m.passes.WithLabelValues(site).Observe(took.Seconds())
}

// scrape is one snapshot on its way to Prometheus.
type scrape struct {
	agent.Snapshot
	metrics chan<- prometheus.Metric
}

func gathererOf(snapshot agent.Snapshot) prometheus.Gatherer {
	registry := prometheus.NewRegistry()
	registry.MustRegister(scrape{Snapshot: snapshot})
	return registry
}

// Describe says nothing, which spares the registry a second collection.
func (scrape) Describe(chan<- *prometheus.Desc) {}

func (s scrape) Collect(metrics chan<- prometheus.Metric) {
	s.metrics = metrics
	s.collectSite()
	s.collectWorkloads()
	s.collectJobs()
}

// family returns the function that adds a series to it. Each has the site's label, and then the named ones.
func (s scrape) family(kind prometheus.ValueType, name, help string, labels ...string) func(float64, ...string) {
	desc := prometheus.NewDesc("refit_"+name, help, labels, prometheus.Labels{"site": s.Status.Site})
	return func(value float64, values ...string) {
		metric, err := prometheus.NewConstMetric(desc, kind, value, values...)
		if err != nil {
			metric = prometheus.NewInvalidMetric(desc, err)
		}
		s.metrics <- metric
	}
}

const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue

func (s scrape) collectSite() {
	s.family(gauge, "directory_errors", "Errors in the directory; `refit status` lists them.")(float64(len(s.Status.Errors)))
	s.family(gauge, "source_up", "0 while the source that the agent follows cannot be fetched.")(truth(s.Status.SourceError == ""))
	s.family(gauge, "paused", "1 while the operator has paused the site.")(truth(s.Status.Paused))
	s.family(gauge, "last_success_timestamp_seconds", "End of the last pass with a valid directory and an answer from every engine in use, or 0.")(seconds(s.LastSuccess))
	engineUp := s.family(gauge, "engine_up", "1 if the engine for this kind of workload answered its last listing.", "kind")
	for kind, up := range s.Engines {
		engineUp(truth(up), string(kind))
	}
}

func (s scrape) collectWorkloads() {
	var (
		inSync       = s.family(gauge, "workload_in_sync", "1 if it is ready or completed, and there is nothing to change.", "workload", "kind")
		ready        = s.family(gauge, "workload_ready", "1 if it is ready or completed, on whichever revision.", "workload", "kind")
		state        = s.family(gauge, "workload_state", "1 for the state that it is in.", "workload", "kind", "state")
		held         = s.family(gauge, "workload_held", "1 while the operator, a window or the removal guard holds it.", "workload", "kind")
		restarts     = s.family(counter, "workload_restarts_total", "Restarts by its engine, after it ended by itself.", "workload", "kind")
		starts       = s.family(counter, "workload_starts_total", "Times that the agent created, replaced or started it.", "workload", "kind")
		failures     = s.family(counter, "workload_failures_total", "Pulls, checks, starts and other tasks of the agent's that failed.", "workload", "kind")
		rollbacks    = s.family(counter, "workload_rollbacks_total", "Times that the agent restored its last good revision.", "workload", "kind")
		reloads      = s.family(counter, "workload_reloads_total", "Times that the agent reloaded it.", "workload", "kind")
		crashes      = s.family(counter, "workload_crashes_total", "Crashes of a good revision that the agent has reported.", "workload", "kind")
		failedProbes = s.family(counter, "workload_probe_failures_total", "Probes that failed after it had been ready.", "workload", "kind")
		outages      = s.family(counter, "workload_outages_total", "Times that a good revision became unready or began to crash-loop.", "workload", "kind")
		unreadySince = s.family(gauge, "workload_unready_since_timestamp_seconds", "When its present outage began, or 0.", "workload", "kind")
		crashTime    = s.family(gauge, "workload_last_crash_timestamp_seconds", "When its present instance last crashed, or 0.", "workload", "kind")
		crashCode    = s.family(gauge, "workload_last_crash_exit_code", "The exit code of that crash, or -1.", "workload", "kind")
	)
	for _, w := range s.Status.Workloads {
		kind := string(w.Kind)
		inSync(truth(w.InSync), w.Name, kind)
		ready(truth(w.State == "ready" || w.State == "completed" || w.Job != nil), w.Name, kind)
		state(1, w.Name, kind, w.State)
		if activity, counted := s.Activity[w.Name]; counted {
			held(truth(activity.Held), w.Name, kind)
			restarts(float64(activity.Restarts), w.Name, kind)
			starts(float64(activity.Starts), w.Name, kind)
			failures(float64(activity.Failures), w.Name, kind)
			rollbacks(float64(activity.Rollbacks), w.Name, kind)
			crashes(float64(activity.Crashes), w.Name, kind)
			failedProbes(float64(activity.FailedProbes), w.Name, kind)
			outages(float64(activity.Outages), w.Name, kind)
			reloads(float64(activity.Reloads), w.Name, kind)
			unreadySince(seconds(w.UnreadySince), w.Name, kind)
			crash := cmp.Or(w.LastCrash, &agent.Crash{})
			crashTime(seconds(crash.Time), w.Name, kind)
			crashCode(float64(*cmp.Or(crash.ExitCode, new(-1))), w.Name, kind)
		}
	}
}

func (s scrape) collectJobs() {
	var (
		failed       = s.family(gauge, "job_last_run_failed", "1 if a manual job's last run failed.", "workload", "kind")
		lastRun      = s.family(gauge, "job_last_run_timestamp_seconds", "When its last run began, or 0.", "workload", "kind")
		duration     = s.family(gauge, "job_last_run_duration_seconds", "How long that run took.", "workload", "kind")
		lastSuccess  = s.family(gauge, "job_last_success_timestamp_seconds", "When a run last completed, or 0.", "workload", "kind")
		nextRun      = s.family(gauge, "job_next_run_timestamp_seconds", "When its schedule next calls for a run, or 0. It lies in the past while one is owed.", "workload", "kind")
		runningSince = s.family(gauge, "job_running_since_timestamp_seconds", "When the run under way began, or 0.", "workload", "kind")
	)
	for _, w := range s.Status.Workloads {
		if w.Job == nil {
			continue
		}
		kind, last := string(w.Kind), cmp.Or(w.Job.LastRun, &agent.JobRun{})
		failed(truth(last.Error != ""), w.Name, kind)
		lastRun(seconds(last.Started), w.Name, kind)
		duration(last.Duration, w.Name, kind)
		lastSuccess(seconds(w.Job.LastSuccess), w.Name, kind)
		nextRun(seconds(w.Job.NextRun), w.Name, kind)
		runningSince(seconds(w.Job.RunningSince), w.Name, kind)
	}
}

// seconds is a timestamp, or 0 for the zero time.
func seconds(t time.Time) float64 { return max(0, float64(t.UnixMilli())/1000) }

func truth(is bool) float64 {
	if is {
		return 1
	}
	return 0
}
