apiVersion: apps/v1
kind: Deployment
metadata:
  name: pixeltrack
spec:
  # No `replicas`, as each apply would undo the autoscaler's choice.
  strategy:
    rollingUpdate: {maxSurge: 10%, maxUnavailable: 0}
  # Time for clients to find a new pod in DNS before an old one goes.
  minReadySeconds: 30
  template:
    spec:
      terminationGracePeriodSeconds: 30
      # Kubernetes would set variables named PIXELTRACK_*, which is where the server reads settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      nodeSelector: {kubernetes.io/arch: amd64}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: pixeltrack}
      containers:
        - name: server
          image: pixeltrack:0.2.0
          args:
            - --config=/etc/pixeltrack/server.toml
            - --listen=0.0.0.0:50051
            - --metrics=0.0.0.0:9464
            - --health=0.0.0.0:9465
            - --tls-cert=/run/secrets/pixeltrack/tls.crt
            - --tls-key=/run/secrets/pixeltrack/tls.key
            - --token-file=/run/secrets/pixeltrack/token
            - --log-format=json
          env:
            # Without this, the server would start a thread for each core of the node, not of the pod.
            - name: PIXELTRACK_SERVER_THREADS
              valueFrom:
                resourceFieldRef: {resource: requests.cpu}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9464}
            - {name: health, containerPort: 9465}
          # No limit on CPU: a throttled pod stands still for tens of milliseconds.
          resources:
            requests: {cpu: "8", memory: 8Gi}
            limits: {memory: 8Gi}
          startupProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /livez, port: health}
            periodSeconds: 10
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: conditions, mountPath: /conditions, readOnly: true}
            - {name: settings, mountPath: /etc/pixeltrack, readOnly: true}
            - {name: access, mountPath: /run/secrets/pixeltrack, readOnly: true}
      volumes:
        - name: conditions
          persistentVolumeClaim: {claimName: pixeltrack-conditions, readOnly: true}
        - name: settings
          configMap: {name: pixeltrack-settings}
        - name: access
          secret: {secretName: pixeltrack-access, defaultMode: 0440}
