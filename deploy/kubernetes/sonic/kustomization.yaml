# For SONIC's jobs, which cannot send a token, keep to one connection, and end if a call fails. The Secret needs a
# ca.crt in place of the token: the authorities of the jobs' certificates.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, service.yaml]
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: test, path: /spec/template/spec/containers/0/args/6, value: --token-file=/run/secrets/pixeltrack/token}
      - {op: replace, path: /spec/template/spec/containers/0/args/6, value: --tls-client-ca=/run/secrets/pixeltrack/ca.crt}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --sonic}
      # A job reconnects every 15 s, and the Service gives it a ready pod. So every job has left a pod before that has
      # lingered for 30 s, and new pods get their share of the jobs.
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --linger=30}
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: PIXELTRACK_SERVER_MAX_CONNECTION_SECONDS, value: "15"}
      - {op: replace, path: /spec/template/spec/terminationGracePeriodSeconds, value: 60}
