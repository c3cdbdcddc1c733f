# Scrapes one pixeltrack-server on its default metrics address:
#
#   prometheus --config.file=deploy/prometheus.yml --web.listen-address=127.0.0.1:9090
global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: pixeltrack
    static_configs:
      - targets: ["127.0.0.1:9464"]
