# Alert rules for `refit agent --listen`, scraped by a job named refit.
groups:
  - name: refit
    rules:
      - alert: RefitAgentDown
        expr: up{job="refit"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The agent on {{ $labels.instance }} does not answer"
          description: Its workloads run on, but nothing changes or repairs them. See `journalctl -u 'refit*'`.

      - alert: RefitWorkloadNotReady
        expr: refit_workload_ready == 0 unless on (instance, site, workload) (refit_workload_held == 1 and on (instance, site, workload) refit_workload_state{state=~"stopped|missing"})
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.workload }} of site {{ $labels.site }} on {{ $labels.instance }} is not ready"
          description: "`refit status` says why."

      - alert: RefitWorkloadOutOfSync
        expr: refit_workload_in_sync == 0 and refit_workload_ready == 1 unless refit_workload_held == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.workload }} of site {{ $labels.site }} on {{ $labels.instance }} does not run what the directory says"
          description: "It serves an earlier config. `refit status` says why."

      - alert: RefitWorkloadRestarting
        expr: increase(refit_workload_restarts_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.workload }} of site {{ $labels.site }} on {{ $labels.instance }} keeps restarting"
          description: "See `refit logs {{ $labels.workload }}`."

      - alert: RefitWorkloadFlapping
        expr: increase(refit_workload_outages_total[1h]) > 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.workload }} of site {{ $labels.site }} on {{ $labels.instance }} has one outage after another"
          description: "Each outage may be too short for RefitWorkloadNotReady. See `refit history {{ $labels.workload }}`."

      - alert: RefitRolledBack
        expr: increase(refit_workload_rollbacks_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A change to {{ $labels.workload }} of site {{ $labels.site }} on {{ $labels.instance }} was rolled back"
          description: "See `refit history {{ $labels.workload }}`."

      - alert: RefitJobFailed
        expr: refit_job_last_run_failed == 1
        labels: {severity: warning}
        annotations:
          summary: "The last run of {{ $labels.workload }} of site {{ $labels.site }} on {{ $labels.instance }} failed"
          description: "See `refit history {{ $labels.workload }}`."

      - alert: RefitJobLate
        expr: refit_job_next_run_timestamp_seconds > 0 and time() - refit_job_next_run_timestamp_seconds > 3600
        labels: {severity: warning}
        annotations:
          summary: "A scheduled run of {{ $labels.workload }} of site {{ $labels.site }} on {{ $labels.instance }} is over an hour late"
          description: "`refit status` says what it waits for."

      - alert: RefitDirectoryInvalid
        expr: refit_directory_errors > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The directory of site {{ $labels.site }} on {{ $labels.instance }} has errors"
          description: "The last valid config stays. `refit status` lists them."

      - alert: RefitSourceUnreachable
        expr: refit_source_up == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Site {{ $labels.site }} on {{ $labels.instance }} cannot fetch its config"
          description: "It runs on from the last that it had. `refit status` says why."

      - alert: RefitEngineDown
        expr: refit_engine_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.kind }} engine on {{ $labels.instance }} does not answer"
          description: "See `refit doctor`."

      - alert: RefitNoSuccessfulPass
        expr: time() - refit_last_success_timestamp_seconds > 600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.instance }} has not compared site {{ $labels.site }} with its directory lately"
          description: "See `refit doctor`. With a --rescan of over 10 minutes, raise this rule's limit."

      - alert: RefitPausedForLong
        expr: refit_paused == 1
        for: 24h
        labels: {severity: warning}
        annotations:
          summary: "Site {{ $labels.site }} on {{ $labels.instance }} has been paused for a day"
          description: "`refit resume` lets its agent go on."
