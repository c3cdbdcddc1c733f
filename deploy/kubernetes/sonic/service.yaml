# One address that leads each new connection to a ready pod. With the headless Service, a job would keep to the first
# pod that it had resolved.
apiVersion: v1
kind: Service
metadata:
  name: pixeltrack-sonic
  labels: {app.kubernetes.io/name: pixeltrack}
spec:
  selector: {app.kubernetes.io/name: pixeltrack}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
