# Alerts on a virtual host carry its `host` label. Those on the default host have none.
groups:
  - name: stompbroker-availability
    rules:
      - alert: StompbrokerUnreachable
        expr: up{job=~"stompbroker.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Prometheus cannot read the metrics of {{ $labels.instance }}."
          description: The process is down, or refuses the sign-in. Prometheus's page of targets says which.

      # The second part covers a job in which no process answers at all.
      - alert: StompbrokerNotServing
        expr: |
          max by (job, host) (stompbroker_serving) == 0
          or max by (job) (up{job=~"stompbroker.*"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No broker of {{ $labels.job }} is known to serve{{ with $labels.host }} host {{ . }}{{ end }}."
          description: Each is unreachable or stands by. A standby's log says what it waits for.

      - alert: StompbrokerRestarting
        expr: changes(stompbroker_start_time_seconds[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} began to serve{{ with $labels.host }} host {{ . }}{{ end }} {{ $value }} times in 30 minutes."
          description: It crashes, or keeps losing its store, and each time drops its clients. Read its log.

  # The broker finds these conditions itself. Tune them with max_wait and ignore_warnings.
  - name: stompbroker-warnings
    rules:
      - alert: StompbrokerStorePressure
        expr: stompbroker_warning{kind="store-pressure"}
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The store{{ with $labels.host }} of host {{ . }}{{ end }} on {{ $labels.instance }} is 80% full, or refuses messages."
          description: Consume or purge the deepest queues, raise max_size, or free disk space.

      - alert: StompbrokerOverloaded
        expr: stompbroker_warning{kind=~"slow-store|memory-pressure|busy-broker"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} on {{ $labels.instance }}{{ with $labels.host }} in host {{ . }}{{ end }}."
          description: &see-console The console's first screen, or `stompbroker status`, says why and what to do.

      # Such a warning can end within a minute, so the rule looks back.
      - alert: StompbrokerMessagesRefusedOrDropped
        expr: max_over_time(stompbroker_warning{kind=~"queue-full|messages-dropped|slow-subscriber"}[5m])
        labels: {severity: warning}
        annotations:
          summary: &on-destination "{{ $labels.kind }} on {{ $labels.destination }}{{ with $labels.host }} in host {{ . }}{{ end }}."
          description: Add consumers, make them faster, or raise the limit.

      - alert: StompbrokerDeadLetters
        expr: stompbroker_warning{kind="dead-letters"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: *on-destination
          description: Fix what made them fail, then retry or purge them.

      - alert: StompbrokerWastefulConsumer
        expr: stompbroker_warning{kind=~"hoarding-consumer|empty-polling|selector-churn"}
        for: 30m
        labels: {severity: info}
        annotations:
          summary: *on-destination
          description: *see-console

      # Every kind that is not named above, so that those of a later release alert too.
      - alert: StompbrokerMessagesStuck
        expr: |
          stompbroker_warning{
            kind!~"store-pressure|slow-store|memory-pressure|busy-broker",
            kind!~"queue-full|messages-dropped|slow-subscriber|dead-letters",
            kind!~"hoarding-consumer|empty-polling|selector-churn"
          }
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: *on-destination
          description: *see-console

  - name: stompbroker-resources
    rules:
      # A short burst into a nearly empty store is no trend.
      - alert: StompbrokerStoreFillingUp
        expr: |
          predict_linear(stompbroker_store_size_bytes[1h], 4 * 3600) > stompbroker_store_capacity_bytes
          and stompbroker_store_size_bytes > 0.4 * stompbroker_store_capacity_bytes
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The store{{ with $labels.host }} of host {{ . }}{{ end }} on {{ $labels.instance }} will be full within 4 hours."
          description: Find the queue that grows. A full store refuses sends.

      - alert: StompbrokerSlowCommits
        expr: histogram_quantile(0.9, rate(stompbroker_commit_duration_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One commit in ten{{ with $labels.host }} of host {{ . }}{{ end }} on {{ $labels.instance }} takes over 100 ms."
          description: Persistent sends wait for commits. Check the disk or the database server.

      # A long stall is one late timer, which a quantile would miss. So this is a share of the time.
      - alert: StompbrokerReactorLag
        expr: rate(stompbroker_reactor_lag_seconds_sum[5m]) > 0.3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs late for {{ $value | humanizePercentage }} of the time."
          description: Every client waits. Look for a CPU limit, swapping, or too much load for one core.

      - alert: StompbrokerFewDescriptors
        expr: process_open_fds{job=~"stompbroker.*"} / process_max_fds > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its file descriptors."
          description: At the limit it refuses connections. Raise LimitNOFILE, or find the client that leaks them.
