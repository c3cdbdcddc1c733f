# Values for the Helm chart prometheus-adapter, which gives the autoscaler its metric. Add `prometheus.url`.
rules:
  custom:
    - seriesQuery: pixeltrack_queue_wait_seconds_sum{namespace!="",pod!=""}
      resources:
        overrides:
          namespace: {resource: namespace}
          pod: {resource: pod}
      name: {as: pixeltrack_mean_queue_wait_seconds}
      # An idle pod gives 0, not 0 / 0.
      metricsQuery: >-
        sum by (<<.GroupBy>>) (rate(pixeltrack_queue_wait_seconds_sum{<<.LabelMatchers>>}[1m]))
        / clamp_min(sum by (<<.GroupBy>>) (rate(pixeltrack_queue_wait_seconds_count{<<.LabelMatchers>>}[1m])), 0.001)
