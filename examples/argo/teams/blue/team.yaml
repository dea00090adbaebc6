apiVersion: v1
kind: ConfigMap
metadata:
  name: team
data:
  channel: "#blue"
