apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: database
data:
  DATABASE_URL: postgres://database.shop/shop
