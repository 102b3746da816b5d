# Run with: promtool test rules alerts_test.yml
rule_files: [alerts.yml]

tests:
  - name: a failover is no outage, but the lost broker is reported
    interval: 1m
    input_series:
      - {series: 'up{job="stompbroker",instance="a"}', values: 1 1 0x10}
      - {series: 'up{job="stompbroker",instance="b"}', values: 1x12}
      - {series: 'up{job="other",instance="c"}', values: 0x12}
      - {series: 'stompbroker_serving{job="stompbroker",instance="a"}', values: 1 1 stale}
      - {series: 'stompbroker_serving{job="stompbroker",instance="b"}', values: 0 0 0 1x9}
    alert_rule_test:
      - {eval_time: 3m, alertname: StompbrokerNotServing}
      - {eval_time: 3m, alertname: StompbrokerUnreachable}
      - eval_time: 5m
        alertname: StompbrokerUnreachable
        exp_alerts:
          - exp_labels: {severity: warning, job: stompbroker, instance: a}
            exp_annotations:
              summary: Prometheus cannot read the metrics of a.
              description: The process is down, or refuses the sign-in. Prometheus's page of targets says which.

  - name: one host that nobody serves, and a job in which nothing answers
    interval: 1m
    input_series:
      - {series: 'up{job="stompbroker",instance="a"}', values: 1x5}
      - {series: 'stompbroker_serving{job="stompbroker",instance="a"}', values: 1x5}
      - {series: 'stompbroker_serving{job="stompbroker",instance="a",host="shop"}', values: 0x5}
      - {series: 'up{job="stompbroker-eu",instance="b"}', values: 0x5}
    alert_rule_test:
      - eval_time: 2m
        alertname: StompbrokerNotServing
        exp_alerts:
          - exp_labels: {severity: critical, job: stompbroker, host: shop}
            exp_annotations:
              summary: No broker of stompbroker is known to serve host shop.
              description: &standby Each is unreachable or stands by. A standby's log says what it waits for.
          - exp_labels: {severity: critical, job: stompbroker-eu}
            exp_annotations:
              summary: No broker of stompbroker-eu is known to serve.
              description: *standby

  - name: three restarts, and not one
    interval: 1m
    input_series:
      - {series: 'stompbroker_start_time_seconds{instance="a"}', values: 1 2 2 2 2}
      - {series: 'stompbroker_start_time_seconds{instance="b",host="shop"}', values: 1 2 _ 3 4}
    alert_rule_test:
      - eval_time: 4m
        alertname: StompbrokerRestarting
        exp_alerts:
          - exp_labels: {severity: warning, instance: b, host: shop}
            exp_annotations:
              summary: b began to serve host shop 3 times in 30 minutes.
              description: It crashes, or keeps losing its store, and each time drops its clients. Read its log.

  - name: each warning goes to one alert
    interval: 1m
    input_series:
      - {series: 'stompbroker_warning{instance="a",kind="store-pressure"}', values: 1x40}
      - {series: 'stompbroker_warning{instance="a",kind="busy-broker",host="shop"}', values: 1x40}
      - {series: 'stompbroker_warning{kind="dead-letters",destination="/queue/dlq"}', values: 1x40}
      - {series: 'stompbroker_warning{kind="empty-polling",destination="/queue/q"}', values: 1x40}
      - {series: 'stompbroker_warning{kind="no-consumer",destination="/queue/q"}', values: 1x40}
      - {series: 'stompbroker_warning{kind="a-new-kind",destination="/queue/q",host="shop"}', values: 1x40}
    alert_rule_test:
      - {eval_time: 4m, alertname: StompbrokerMessagesStuck}
      - {eval_time: 9m, alertname: StompbrokerOverloaded}
      - eval_time: 1m
        alertname: StompbrokerStorePressure
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, kind: store-pressure}
            exp_annotations:
              summary: The store on a is 80% full, or refuses messages.
              description: Consume or purge the deepest queues, raise max_size, or free disk space.
      - eval_time: 35m
        alertname: StompbrokerOverloaded
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, kind: busy-broker, host: shop}
            exp_annotations:
              summary: busy-broker on a in host shop.
              description: &see-console The console's first screen, or `stompbroker status`, says why and what to do.
      - eval_time: 35m
        alertname: StompbrokerDeadLetters
        exp_alerts:
          - exp_labels: {severity: warning, kind: dead-letters, destination: /queue/dlq}
            exp_annotations:
              summary: dead-letters on /queue/dlq.
              description: Fix what made them fail, then retry or purge them.
      - eval_time: 35m
        alertname: StompbrokerWastefulConsumer
        exp_alerts:
          - exp_labels: {severity: info, kind: empty-polling, destination: /queue/q}
            exp_annotations: {summary: empty-polling on /queue/q., description: *see-console}
      - eval_time: 35m
        alertname: StompbrokerMessagesStuck
        exp_alerts:
          - exp_labels: {severity: warning, kind: no-consumer, destination: /queue/q}
            exp_annotations: {summary: no-consumer on /queue/q., description: *see-console}
          - exp_labels: {severity: warning, kind: a-new-kind, destination: /queue/q, host: shop}
            exp_annotations: {summary: a-new-kind on /queue/q in host shop., description: *see-console}

  - name: a loss that one scrape saw
    interval: 15s
    input_series:
      - {series: 'stompbroker_warning{kind="queue-full",destination="/queue/q"}', values: _ 1 stale}
    alert_rule_test:
      - {eval_time: 7m, alertname: StompbrokerMessagesRefusedOrDropped}
      - eval_time: 3m
        alertname: StompbrokerMessagesRefusedOrDropped
        exp_alerts:
          - exp_labels: {severity: warning, kind: queue-full, destination: /queue/q}
            exp_annotations:
              summary: queue-full on /queue/q.
              description: Add consumers, make them faster, or raise the limit.

  - name: each host's store is held against its own capacity
    interval: 1m
    input_series:
      - {series: 'stompbroker_store_size_bytes{instance="a"}', values: 700x60}
      - {series: 'stompbroker_store_capacity_bytes{instance="a"}', values: 1000x60}
      - {series: 'stompbroker_store_size_bytes{instance="a",host="shop"}', values: 150+2x60}
      - {series: 'stompbroker_store_capacity_bytes{instance="a",host="shop"}', values: 500x60}
    alert_rule_test:
      - {eval_time: 25m, alertname: StompbrokerStoreFillingUp}
      - eval_time: 60m
        alertname: StompbrokerStoreFillingUp
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, host: shop}
            exp_annotations:
              summary: The store of host shop on a will be full within 4 hours.
              description: Find the queue that grows. A full store refuses sends.

  - name: slow commits, beside quick ones and none
    interval: 1m
    input_series:
      - {series: 'stompbroker_commit_duration_seconds_bucket{instance="a",le="0.1"}', values: 0+80x20}
      - {series: 'stompbroker_commit_duration_seconds_bucket{instance="a",le="0.25"}', values: 0+100x20}
      - {series: 'stompbroker_commit_duration_seconds_bucket{instance="a",le="+Inf"}', values: 0+100x20}
      - {series: 'stompbroker_commit_duration_seconds_bucket{instance="a",host="shop",le="0.1"}', values: 0+9500x20}
      - {series: 'stompbroker_commit_duration_seconds_bucket{instance="a",host="shop",le="0.25"}', values: 0+9900x20}
      - {series: 'stompbroker_commit_duration_seconds_bucket{instance="a",host="shop",le="+Inf"}', values: 0+9900x20}
      - {series: 'stompbroker_commit_duration_seconds_bucket{instance="idle",le="0.1"}', values: 5x20}
      - {series: 'stompbroker_commit_duration_seconds_bucket{instance="idle",le="+Inf"}', values: 9x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: StompbrokerSlowCommits
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: One commit in ten on a takes over 100 ms.
              description: Persistent sends wait for commits. Check the disk or the database server.

  - name: the process
    interval: 1m
    input_series:
      - {series: 'stompbroker_reactor_lag_seconds_sum{instance="a"}', values: 0+30x20}
      - {series: 'stompbroker_reactor_lag_seconds_sum{instance="b"}', values: 0+6x20}
      - {series: 'process_open_fds{job="stompbroker",instance="a"}', values: 900x20}
      - {series: 'process_max_fds{job="stompbroker",instance="a"}', values: 1000x20}
      - {series: 'process_open_fds{job="stompbroker",instance="b"}', values: 700x20}
      - {series: 'process_max_fds{job="stompbroker",instance="b"}', values: 1000x20}
      - {series: 'process_open_fds{job="other",instance="c"}', values: 900x20}
      - {series: 'process_max_fds{job="other",instance="c"}', values: 1000x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: StompbrokerReactorLag
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a runs late for 50% of the time.
              description: Every client waits. Look for a CPU limit, swapping, or too much load for one core.
      - eval_time: 20m
        alertname: StompbrokerFewDescriptors
        exp_alerts:
          - exp_labels: {severity: warning, job: stompbroker, instance: a}
            exp_annotations:
              summary: a uses 90% of its file descriptors.
              description: At the limit it refuses connections. Raise LimitNOFILE, or find the client that leaks them.
