# Scrapes one pixeltrack-server on its default metrics address:
#
#   prometheus --config.file=deploy/prometheus.yml --web.listen-address=127.0.0.1:9090
#
# Its throughput in events/s is then sum(rate(pixeltrack_events_total{status="ok"}[1m])).
global:
  scrape_interval: 5s

scrape_configs:
  - job_name: pixeltrack
    static_configs:
      - targets: ["127.0.0.1:9464"]
