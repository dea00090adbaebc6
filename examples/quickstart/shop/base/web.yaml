apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 1
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
      # To see a rollout get stuck, uncomment these and run `hawser why shop`.
      # annotations:
      #   hawser.dev/simulate: missing-image
    spec:
      containers:
        - name: web
          image: nginx
          envFrom:
            - configMapRef:
                name: web
          ports:
            - containerPort: 80
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector:
    app: web
  ports:
    - port: 80
