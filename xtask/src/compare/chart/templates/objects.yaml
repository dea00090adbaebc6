{{- if .Values.unrenderable }}{{ fail "the values are wrong" }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  chart: {{ .Chart.Name }} {{ .Chart.Version }}
  values: {{ toJson .Values | quote }}
{{- range .Values.extra }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-{{ . }}
data:
  key: value
{{- end }}
{{- with .Values.web }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}
spec:
  replicas: {{ .replicas }}
  selector:
    matchLabels: {app: {{ $.Release.Name }}}
  template:
    metadata:
      labels: {app: {{ $.Release.Name }}}
      {{- with .simulate }}
      annotations: {hawser.dev/simulate: {{ . }}}
      {{- end }}
    spec:
      containers:
        - {name: main, image: "example.com/app:1"}
{{- end }}
{{- if .Values.invalid }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  ports: [{port: 99999}]
{{- end }}
