apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pixeltrack
spec:
  # Half of the headroom of a farm at 80 % load.
  maxUnavailable: 10%
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: pixeltrack}
