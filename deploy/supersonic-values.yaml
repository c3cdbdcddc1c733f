# Values for SuperSONIC's Helm chart (0.3.1), with pixeltrack-server in the place of Triton:
#
#   helm install sonic CHART -f deploy/supersonic-values.yaml
#
# Clients ask its Envoy, on port 8001, for the model `pixeltrack-sonic`.
triton:
  image: pixeltrack:0.2.0
  # Not through the chart's shell, which would not pass SIGTERM on.
  command: [pixeltrack-server]
  args:
    - --data=/conditions/initial
    # The ports that the chart probes, balances and scrapes.
    - --health=0.0.0.0:8000
    - --listen=0.0.0.0:8001
    - --metrics=0.0.0.0:8002
    # Envoy reaches its servers without TLS, and SONIC cannot send a token.
    - --insecure
    - --sonic
    # Envoy checks no health. It forgets a pod once DNS has, which may take 30 s, and it looks every 5 s. The chart's
    # own pause before a stop has no effect, and it allows 60 s for this and the drain.
    - --linger=40
    - --threads=8
    - --log-format=json
  resources:
    requests: {cpu: 8, memory: 8Gi}
    limits: {cpu: 10, memory: 8Gi}  # two more for gRPC
  modelRepository:
    enabled: true
    mountPath: /conditions
    storageType: pvc
    pvc: {claimName: pixeltrack-conditions}

# The mean wait in the queue, in ms, above which KEDA adds a server, once `keda.enabled` and a Prometheus are set.
serverLoadThreshold: 10
