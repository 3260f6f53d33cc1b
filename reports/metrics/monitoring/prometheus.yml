# Scrapes Moonquake on this machine. Keep the jobs that you use; rules.yml knows them by their prefix.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

scrape_configs:
  # Programs that link moonquake::prometheus.
  - job_name: moonquake-engine
    static_configs:
      - targets: ["127.0.0.1:9465"]

  # moonquake metrics --history DB --listen 9464
  - job_name: moonquake-history
    static_configs:
      - targets: ["127.0.0.1:9464"]

  # moonquake metrics --history DB --push http://127.0.0.1:9091
  - job_name: moonquake-pushgateway
    honor_labels: true
    static_configs:
      - targets: ["127.0.0.1:9091"]
