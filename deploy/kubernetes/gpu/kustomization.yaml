# One NVIDIA GPU for each pod. The cluster needs NVIDIA's device plugin.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
images:
  - {name: pixeltrack, newTag: 0.2.0-cuda}
patches:
  - target: {kind: Deployment}
    patch: |
      # Named, so that a pod without a usable GPU fails, where `auto` would fall back to the CPU.
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --backend=cuda}
      - op: replace
        path: /spec/template/spec/containers/0/resources
        value:
          requests: {cpu: "8", memory: 16Gi}
          limits: {memory: 16Gi, nvidia.com/gpu: 1}
      - op: add
        path: /spec/template/spec/tolerations
        value: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
      # There may be no spare GPU for a new pod until an old one has gone.
      - {op: replace, path: /spec/strategy/rollingUpdate, value: {maxSurge: 0, maxUnavailable: 1}}
  - target: {kind: HorizontalPodAutoscaler}
    patch: |
      - {op: replace, path: /spec/maxReplicas, value: 32}
