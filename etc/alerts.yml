# Prometheus alerts for cellshift. Name this file under rule_files, and scrape
# the daemons in a job called "cellshift". docs/monitoring.md lists the metrics.
groups:
  - name: cellshift
    rules:
      - alert: CellshiftDown
        expr: up{job="cellshift"} == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The daemon is not running. `cellshift status` says why.

      - alert: CellshiftUnhealthy
        expr: cellshift_healthy == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Traces are not reaching their sinks. `cellshift status` gives the cause.

      - alert: CellshiftKeepsLosingTor
        expr: increase(cellshift_tor_attaches_total[30m]) > 5
        labels: {severity: warning}
        annotations:
          summary: tor keeps restarting or hanging, and each time its open circuits are lost.

      # This one outlasts restarts, and fires until the loss is acknowledged.
      - alert: CellshiftLostTraces
        expr: cellshift_unacknowledged_losses > 0
        labels: {severity: warning}
        annotations:
          summary: "Traces were lost ({{ $labels.kind }}). `cellshift doctor` has the fix, and its --acknowledge clears this."

      - alert: CellshiftCollectorNearlyFull
        expr: cellshift_collector_bytes / cellshift_collector_limit_bytes > 0.75
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Open circuits will soon be dropped. Raise collector.max_memory.

      - alert: CellshiftDiskFilling
        expr: >-
          cellshift_disk_free_bytes < cellshift_disk_reserve_bytes + 2^30
          or predict_linear(cellshift_disk_free_bytes[6h], 2 * 86400) < cellshift_disk_reserve_bytes
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.folder }} shards' disk is near its reserve, or will be in two days. Move what `cellshift doctor --movable` lists."

      - alert: CellshiftNearItsDiskCap
        expr: cellshift_shards_bytes / cellshift_shards_limit_bytes > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: New traces will be dropped at shards.max_disk. Raise it, or move what `cellshift doctor --movable` lists.

      - alert: CellshiftNATSLagging
        expr: min_over_time(cellshift_nats_lag_bytes[15m]) > 16 * 2^20
        labels: {severity: warning}
        annotations:
          summary: "The stream {{ $labels.stream }} is behind. Its traces wait on the relay's disk."

      # Remove this one if your client loads pages only now and then.
      - alert: CellshiftQuiet
        expr: cellshift_tor_last_event_age_seconds > 6 * 3600
        labels: {severity: info}
        annotations:
          summary: No circuit has been recorded for six hours. Check the client, its token and its ExitNodes.
