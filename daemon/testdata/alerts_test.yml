# Cases for `promtool test rules`: each alert is silent at one time, and fires at a later one.
rule_files: [../../etc/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="cellshift"}', values: 1x9 0x9}
    alert_rule_test:
      - {eval_time: 12m, alertname: CellshiftDown, exp_alerts: []}
      - eval_time: 14m
        alertname: CellshiftDown
        exp_alerts:
          - exp_labels: {severity: critical, job: cellshift}
            exp_annotations:
              summary: "The daemon is not running. `cellshift status` says why."

  - interval: 1m
    input_series:
      - {series: 'cellshift_healthy', values: 1x9 0x9}
    alert_rule_test:
      - {eval_time: 14m, alertname: CellshiftUnhealthy, exp_alerts: []}
      - eval_time: 16m
        alertname: CellshiftUnhealthy
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Traces are not reaching their sinks. `cellshift status` gives the cause."

  - interval: 1m
    input_series:
      - {series: 'cellshift_tor_attaches_total', values: 1x29 2+1x9}
    alert_rule_test:
      - {eval_time: 32m, alertname: CellshiftKeepsLosingTor, exp_alerts: []}
      - eval_time: 39m
        alertname: CellshiftKeepsLosingTor
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "tor keeps restarting or hanging, and each time its open circuits are lost."

  - interval: 1m
    input_series:
      - {series: 'cellshift_unacknowledged_losses{kind="unheard"}', values: 0x9 3x9}
    alert_rule_test:
      - {eval_time: 9m, alertname: CellshiftLostTraces, exp_alerts: []}
      - eval_time: 11m
        alertname: CellshiftLostTraces
        exp_alerts:
          - exp_labels: {severity: warning, kind: unheard}
            exp_annotations:
              summary: "Traces were lost (unheard). `cellshift doctor` has the fix, and its --acknowledge clears this."

  - interval: 1m
    input_series:
      - {series: 'cellshift_collector_bytes', values: 70x19 80x19}
      - {series: 'cellshift_collector_limit_bytes', values: 100x39}
    alert_rule_test:
      - {eval_time: 28m, alertname: CellshiftCollectorNearlyFull, exp_alerts: []}
      - eval_time: 32m
        alertname: CellshiftCollectorNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Open circuits will soon be dropped. Raise collector.max_memory."

  - interval: 1m
    input_series:
      - {series: 'cellshift_disk_free_bytes{folder="exit"}', values: 50000000000-100000000x119}
      - {series: 'cellshift_disk_reserve_bytes{folder="exit"}', values: 2000000000x119}
    alert_rule_test:
      - {eval_time: 25m, alertname: CellshiftDiskFilling, exp_alerts: []}
      - eval_time: 95m
        alertname: CellshiftDiskFilling
        exp_alerts:
          - exp_labels: {severity: warning, folder: exit}
            exp_annotations:
              summary: "The exit shards' disk is near its reserve, or will be in two days. Move what `cellshift doctor --movable` lists."

  - interval: 1m
    input_series:
      - {series: 'cellshift_shards_bytes', values: 75x19 85x19}
      - {series: 'cellshift_shards_limit_bytes', values: 100x39}
    alert_rule_test:
      - {eval_time: 28m, alertname: CellshiftNearItsDiskCap, exp_alerts: []}
      - eval_time: 32m
        alertname: CellshiftNearItsDiskCap
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "New traces will be dropped at shards.max_disk. Raise it, or move what `cellshift doctor --movable` lists."

  - interval: 1m
    input_series:
      - {series: 'cellshift_nats_lag_bytes{stream="EXIT"}', values: 0x9 20000000x29}
    alert_rule_test:
      - {eval_time: 20m, alertname: CellshiftNATSLagging, exp_alerts: []}
      - eval_time: 26m
        alertname: CellshiftNATSLagging
        exp_alerts:
          - exp_labels: {severity: warning, stream: EXIT}
            exp_annotations:
              summary: "The stream EXIT is behind. Its traces wait on the relay's disk."

  - interval: 1m
    input_series:
      - {series: 'cellshift_tor_last_event_age_seconds', values: 0+60x370}
    alert_rule_test:
      - {eval_time: 359m, alertname: CellshiftQuiet, exp_alerts: []}
      - eval_time: 362m
        alertname: CellshiftQuiet
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: "No circuit has been recorded for six hours. Check the client, its token and its ExitNodes."

  - name: a healthy daemon raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="cellshift"}', values: 1x60}
      - {series: cellshift_healthy, values: 1x30 0 0 1x27}
      - {series: cellshift_tor_attaches_total, values: 1x30 2x29}
      - {series: 'cellshift_circuits_dropped_total{reason="detached"}', values: 0x30 900x29}
      - {series: 'cellshift_unacknowledged_losses{kind="unheard"}', values: 0x30 5x9 0x19}
      - {series: cellshift_collector_bytes, values: 10x60}
      - {series: cellshift_collector_limit_bytes, values: 100x60}
      - {series: cellshift_disk_free_bytes, values: 5e10-1000x60}
      - {series: cellshift_disk_reserve_bytes, values: 2e9x60}
      - {series: cellshift_shards_bytes, values: 10x60}
      - {series: cellshift_shards_limit_bytes, values: 100x60}
      - {series: cellshift_nats_lag_bytes, values: 0x55 1e9x4}
      - {series: cellshift_tor_last_event_age_seconds, values: 0+60x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 60m, exp_samples: []}
