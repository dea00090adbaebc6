{{- define "hook" }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ .name }}
  annotations:
    helm.sh/hook: {{ .events }}
    {{- if eq .result "fail" }}
    hawser.dev/simulate: fail
    {{- end }}
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  containers:
    - {name: main, image: "example.com/app:1"}
{{- end }}
{{- with .Values.hook }}
{{- include "hook" (dict "name" (print $.Release.Name "-hook") "events" "post-install,post-upgrade" "result" .) }}
{{- end }}
{{- with .Values.test }}
{{- include "hook" (dict "name" (print $.Release.Name "-check") "events" "test" "result" .) }}
{{- include "hook" (dict "name" (print $.Release.Name "-smoke") "events" "test" "result" "ok") }}
{{- end }}
