rule_files:
  - alerts.yml

scrape_configs:
  # Give each broker, with its standbys, a job of its own whose name starts with stompbroker.
  - job_name: stompbroker
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:8161"]
    # Once the broker has users:
    # basic_auth:
    #   username: prometheus
    #   password_file: /etc/prometheus/stompbroker-password
