apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: pixeltrack
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: pixeltrack}
  minReplicas: 2
  maxReplicas: 150
  # Of the two metrics, whichever asks for more pods wins.
  metrics:
    - type: Pods
      pods:
        metric: {name: pixeltrack_mean_queue_wait_seconds}  # from ../prometheus-adapter-values.yaml
        target: {type: AverageValue, averageValue: 10m}  # 10 ms
    # The wait is near zero until the pods are almost full, so by itself it would shrink the farm too far.
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 80}
  behavior:
    scaleUp:
      policies:
        - {type: Percent, value: 50, periodSeconds: 60}
        - {type: Pods, value: 4, periodSeconds: 60}
    scaleDown:
      stabilizationWindowSeconds: 900
      policies:
        - {type: Percent, value: 5, periodSeconds: 120}
