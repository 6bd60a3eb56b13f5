groups:
  - name: trackmatch
    rules:
      # A worker that keeps restarting comes and goes in service discovery, so "none is up" must be one steady series.
      - alert: TrackmatchWorkerDown
        expr: >
          (up{job="trackmatch"} == 0 and on () up{job="trackmatch"} == 1)
          or absent(up{job="trackmatch"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A worker does not answer, or none is running.
          runbook: docs/runbook.md#trackmatchworkerdown

      # Its lag and other figures freeze, so no other alert would notice.
      - alert: TrackmatchWorkerStuck
        expr: trackmatch_healthy == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A worker answers, but its loop has stopped.
          runbook: docs/runbook.md#trackmatchworkerstuck

      - alert: TrackmatchBrokersAway
        expr: trackmatch_broker_contact == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A worker gets no answer from Kafka.
          runbook: docs/runbook.md#trackmatchbrokersaway

      - alert: TrackmatchWorkerNotReady
        expr: >
          (trackmatch_ready == 0 and on () trackmatch_ready == 1)
          or (absent(trackmatch_ready == 1) and on () max_over_time(trackmatch_ready[5m]))
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: A worker is running but has not been ready for ten minutes.
          runbook: docs/runbook.md#trackmatchworkernotready

      # A rolling change takes a few minutes, and a quiet partition shows its owner's settings only every ten.
      - alert: TrackmatchSettingsDisagree
        expr: max by (job) (trackmatch_settings_disagree) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The workers of one group publish under different settings.
          runbook: docs/runbook.md#trackmatchsettingsdisagree

      - alert: TrackmatchIngestNotReady
        expr: trackmatch_ingest_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: An ingest process is stuck, or gets no answer from Kafka.
          runbook: docs/runbook.md#trackmatchingestnotready

      # In a rebalance, two workers can report one partition.
      - record: job:trackmatch_consumer_lag:sum
        expr: sum by (job) (max by (job, partition) (trackmatch_consumer_lag))

      # A busy worker always has a moment's input waiting, so the lag must also exceed ten seconds of work.
      - alert: TrackmatchLagGrowing
        expr: |
          job:trackmatch_consumer_lag:sum > 100 + 10 * sum by (job) (rate(trackmatch_fixes_total[5m]))
          and deriv(job:trackmatch_consumer_lag:sum[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Points arrive faster than the workers match them.
          runbook: docs/runbook.md#trackmatchlaggrowing

      - alert: TrackmatchRejectsRising
        expr: |
          sum by (job) (rate(trackmatch_rejects_total[5m]))
          > 0.05 * sum by (job) (rate(trackmatch_fixes_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: There is more than one reject for every twenty fixes.
          runbook: docs/runbook.md#trackmatchrejectsrising

      - alert: TrackmatchNoQueries
        expr: trackmatch_queries == 0 and trackmatch_ready == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A worker has no queries, so nothing can match.
          runbook: docs/runbook.md#trackmatchnoqueries

      # A fleet that is parked for the night sends fixes and rightly matches nothing.
      - alert: TrackmatchNothingMatches
        expr: |
          sum by (job) (increase(trackmatch_fixes_total[15m]))
            - sum by (job) (increase(trackmatch_fixes_dropped_total{reason=~"parked|duplicate"}[15m])) > 100
          and sum by (job) (increase(trackmatch_reports_matched_total[15m])) == 0
          and max by (job) (trackmatch_queries) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Points are arriving, but none has matched a query for fifteen minutes.
          runbook: docs/runbook.md#trackmatchnothingmatches

      # A loss is found as a worker starts, often before its first scrape, and then the counter never rises.
      - alert: TrackmatchPointsLost
        expr: |
          increase(trackmatch_offsets_lost_total[1h]) > 0
          or (trackmatch_offsets_lost_total > 0 and time() - process_start_time_seconds < 3600)
        labels: {severity: critical}
        annotations:
          summary: Kafka deleted points before any worker had read them.
          runbook: docs/runbook.md#trackmatchpointslost
