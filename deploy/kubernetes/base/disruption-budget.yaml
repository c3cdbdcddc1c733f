apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pixeltrack
spec:
  # A farm at 80 % load has 20 % to spare, and maintenance may take half of that.
  maxUnavailable: 10%
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: pixeltrack}
