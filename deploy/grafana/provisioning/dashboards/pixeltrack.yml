apiVersion: 1
providers:
  - name: pixeltrack
    type: file
    options:
      path: /etc/grafana/dashboards
