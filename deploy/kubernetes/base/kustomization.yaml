# Needs a Secret and a volume claim; see docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs: {app.kubernetes.io/name: pixeltrack}
    includeSelectors: true
resources:
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml
  - autoscaler.yaml
configMapGenerator:
  - name: pixeltrack-settings
    files: [server.toml]
    # With a fixed name, a changed file reaches the running pods, where a reload takes it.
    options: {disableNameSuffixHash: true}
