# promtool test rules alerts.test.yml
# Each check lists every alert that is firing, so it also shows that the others keep quiet.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: one of two workers stops answering
    interval: 1m
    input_series:
      - {series: 'up{job="trackmatch",instance="a"}', values: 1x9}
      - {series: 'up{job="trackmatch",instance="b"}', values: 1 1 0x7}
    promql_expr_test:
      - eval_time: 3m
        expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
      - {eval_time: 5m, expr: *firing, exp_samples: [{labels: '{alertname="TrackmatchWorkerDown"}', value: 1}]}

  - name: the last worker leaves service discovery
    interval: 1m
    input_series:
      - {series: 'up{job="trackmatch"}', values: 1 1 stale}
    promql_expr_test:
      - {eval_time: 3m, expr: *firing, exp_samples: []}
      - {eval_time: 5m, expr: *firing, exp_samples: [{labels: '{alertname="TrackmatchWorkerDown"}', value: 1}]}

  - name: the only worker keeps restarting, and never answers
    interval: 1m
    input_series:
      - {series: 'up{job="trackmatch",instance="a"}', values: 0 stale 0 stale 0 stale}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: [{labels: '{alertname="TrackmatchWorkerDown"}', value: 1}]}

  - name: the only worker keeps restarting, and answers for a moment each time
    interval: 1m
    input_series:
      - {series: 'up{job="trackmatch",instance="a"}', values: 1 0 1 0 1 0 1 0 1 0 1 0 1}
      - series: 'trackmatch_ready{job="trackmatch",instance="a"}'
        values: 0 stale 0 stale 0 stale 0 stale 0 stale 0 stale 0
    promql_expr_test:
      - {eval_time: 11m, expr: *firing, exp_samples: [{labels: '{alertname="TrackmatchWorkerNotReady"}', value: 1}]}

  - name: a worker's loop stops
    interval: 1m
    input_series:
      - {series: 'up{job="trackmatch"}', values: 1x9}
      - {series: 'trackmatch_healthy{job="trackmatch"}', values: 1 1 0x7}
    promql_expr_test:
      - {eval_time: 3m, expr: *firing, exp_samples: []}
      - {eval_time: 5m, expr: *firing, exp_samples: [{labels: '{alertname="TrackmatchWorkerStuck"}', value: 1}]}

  - name: a worker never gets ready, and its lack of queries is not blamed
    interval: 1m
    input_series:
      - {series: 'up{job="trackmatch"}', values: 1x90}
      - {series: 'trackmatch_ready{job="trackmatch"}', values: 0x20}
      - {series: 'trackmatch_queries{job="trackmatch"}', values: 0x20}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - {eval_time: 11m, expr: *firing, exp_samples: [{labels: '{alertname="TrackmatchWorkerNotReady"}', value: 1}]}

  - name: lag grows
    interval: 1m
    input_series:
      - {series: 'up{job="trackmatch"}', values: 1x90}
      - {series: 'trackmatch_fixes_total{job="trackmatch"}', values: 0+600x30}
      - {series: 'trackmatch_consumer_lag{job="trackmatch",partition="0"}', values: 0+300x30}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - {eval_time: 15m, expr: *firing, exp_samples: [{labels: '{alertname="TrackmatchLagGrowing"}', value: 1}]}

  - name: a backlog is being worked off
    interval: 1m
    input_series:
      - {series: 'up{job="trackmatch"}', values: 1x90}
      - {series: 'trackmatch_fixes_total{job="trackmatch"}', values: 0+600x30}
      - {series: 'trackmatch_consumer_lag{job="trackmatch",partition="0"}', values: 90000-300x30}
    promql_expr_test:
      - {eval_time: 25m, expr: *firing, exp_samples: []}

  - name: lag creeps up but is a moment's work
    interval: 1m
    input_series:
      - {series: 'up{job="trackmatch"}', values: 1x90}
      - {series: 'trackmatch_fixes_total{job="trackmatch"}', values: 0+600000x30}
      - {series: 'trackmatch_consumer_lag{job="trackmatch",partition="0"}', values: 1000+100x30}
    promql_expr_test:
      - {eval_time: 25m, expr: *firing, exp_samples: []}

  - name: rejects rise from 1% to 20%
    interval: 1m
    input_series:
      - {series: 'up{job="trackmatch"}', values: 1x90}
      - {series: 'trackmatch_fixes_total{job="trackmatch"}', values: 0+1000x40}
      - {series: 'trackmatch_rejects_total{job="trackmatch",reason="late"}', values: 0+10x20 400+200x19}
    promql_expr_test:
      - {eval_time: 20m, expr: *firing, exp_samples: []}
      - {eval_time: 35m, expr: *firing, exp_samples: [{labels: '{alertname="TrackmatchRejectsRising"}', value: 1}]}

  - name: every message is rejected
    interval: 1m
    input_series:
      - {series: 'up{job="trackmatch"}', values: 1x90}
      - {series: 'trackmatch_fixes_total{job="trackmatch"}', values: 0x20}
      - {series: 'trackmatch_rejects_total{job="trackmatch",reason="malformed"}', values: 0+10x20}
    promql_expr_test:
      - {eval_time: 15m, expr: *firing, exp_samples: [{labels: '{alertname="TrackmatchRejectsRising"}', value: 1}]}

  - name: there are no queries, which is the only alert although nothing matches
    interval: 1m
    input_series:
      - {series: 'up{job="trackmatch"}', values: 1x90}
      - {series: 'trackmatch_ready{job="trackmatch"}', values: 1x40}
      - {series: 'trackmatch_queries{job="trackmatch"}', values: 0x40}
      - {series: 'trackmatch_fixes_total{job="trackmatch"}', values: 0+600x40}
      - {series: 'trackmatch_fixes_dropped_total{job="trackmatch",reason="parked"}', values: 0x40}
      - {series: 'trackmatch_reports_matched_total{job="trackmatch"}', values: 0x40}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - {eval_time: 30m, expr: *firing, exp_samples: [{labels: '{alertname="TrackmatchNoQueries"}', value: 1}]}

  - name: matches stop while objects move
    interval: 1m
    input_series:
      - {series: 'up{job="trackmatch"}', values: 1x90}
      - {series: 'trackmatch_queries{job="trackmatch"}', values: 3x60}
      - {series: 'trackmatch_fixes_total{job="trackmatch"}', values: 0+600x60}
      - {series: 'trackmatch_fixes_dropped_total{job="trackmatch",reason="parked"}', values: 0+100x60}
      - {series: 'trackmatch_reports_matched_total{job="trackmatch"}', values: 0+20x20 400x39}
    promql_expr_test:
      - {eval_time: 30m, expr: *firing, exp_samples: []}
      - {eval_time: 50m, expr: *firing, exp_samples: [{labels: '{alertname="TrackmatchNothingMatches"}', value: 1}]}

  - name: the fleet is parked
    interval: 1m
    input_series:
      - {series: 'up{job="trackmatch"}', values: 1x90}
      - {series: 'trackmatch_queries{job="trackmatch"}', values: 3x60}
      - {series: 'trackmatch_fixes_total{job="trackmatch"}', values: 0+600x60}
      - {series: 'trackmatch_fixes_dropped_total{job="trackmatch",reason="parked"}', values: 0+600x60}
      - {series: 'trackmatch_reports_matched_total{job="trackmatch"}', values: 0x60}
    promql_expr_test:
      - {eval_time: 50m, expr: *firing, exp_samples: []}

  - name: points are lost while a worker runs
    interval: 1m
    input_series:
      - {series: 'up{job="trackmatch"}', values: 1x90}
      - {series: 'trackmatch_offsets_lost_total{job="trackmatch"}', values: 0x9 500x80}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - {eval_time: 11m, expr: *firing, exp_samples: [{labels: '{alertname="TrackmatchPointsLost"}', value: 1}]}
      - {eval_time: 80m, expr: *firing, exp_samples: []}

  - name: points were lost before a worker started
    interval: 1m
    input_series:
      - {series: 'up{job="trackmatch"}', values: 1x90}
      - {series: 'trackmatch_offsets_lost_total{job="trackmatch"}', values: 500x90}
      - {series: 'process_start_time_seconds{job="trackmatch"}', values: 0x90}
    promql_expr_test:
      - {eval_time: 1m, expr: *firing, exp_samples: [{labels: '{alertname="TrackmatchPointsLost"}', value: 1}]}
      - {eval_time: 80m, expr: *firing, exp_samples: []}

  - name: the brokers go away
    interval: 1m
    input_series:
      - {series: 'up{job="trackmatch"}', values: 1x9}
      - {series: 'trackmatch_broker_contact{job="trackmatch"}', values: 1 0 1 0x6}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - {eval_time: 6m, expr: *firing, exp_samples: [{labels: '{alertname="TrackmatchBrokersAway"}', value: 1}]}

  - name: a rolling change of settings, and then a worker that keeps others
    interval: 1m
    input_series:
      - {series: 'up{job="trackmatch"}', values: 1x40}
      - {series: 'trackmatch_settings_disagree{job="trackmatch"}', values: 1x11 0x4 1x23}
    promql_expr_test:
      - {eval_time: 11m, expr: *firing, exp_samples: []}
      - {eval_time: 35m, expr: *firing, exp_samples: [{labels: '{alertname="TrackmatchSettingsDisagree"}', value: 1}]}

  - name: ingest is stuck
    interval: 1m
    input_series:
      - {series: 'up{job="trackmatch"}', values: 1x9}
      - {series: 'trackmatch_ingest_ready{job="trackmatch-ingest"}', values: 1 0x8}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - {eval_time: 7m, expr: *firing, exp_samples: [{labels: '{alertname="TrackmatchIngestNotReady"}', value: 1}]}
