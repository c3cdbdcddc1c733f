apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pixeltrack
spec:
  # A farm at 80 % load has 20 % to spare, and maintenance may take half of that. Kubernetes rounds the number of pods
  # up, so a farm of two may lose one.
  maxUnavailable: 10%
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: pixeltrack}
