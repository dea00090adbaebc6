apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  selector:
    matchLabels:
      app: shop
  template:
    metadata:
      labels:
        app: shop
    spec:
      containers:
        - name: web
          image: nginx:1.27
          env:
            - name: DATABASE_URL
              value: {{ required "databaseUrl is needed" .Values.databaseUrl | quote }}
