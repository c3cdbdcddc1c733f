# The job to add to the cluster's Prometheus. The alerts need its name, and the autoscaler its two labels.
scrape_configs:
  - job_name: pixeltrack
    scrape_interval: 5s
    kubernetes_sd_configs:
      - role: pod
        selectors:
          - {role: pod, label: app.kubernetes.io/name=pixeltrack}
    relabel_configs:
      - {source_labels: [__meta_kubernetes_pod_container_port_name], regex: metrics, action: keep}
      - {source_labels: [__meta_kubernetes_namespace], target_label: namespace}
      - {source_labels: [__meta_kubernetes_pod_name], target_label: pod}
