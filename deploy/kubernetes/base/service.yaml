# Headless: its name resolves to every ready pod, and clients choose among them for each event.
apiVersion: v1
kind: Service
metadata:
  name: pixeltrack
spec:
  clusterIP: None
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
