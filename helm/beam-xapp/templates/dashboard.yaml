{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  labels: {{ include "beam-xapp.labels" (list . "xapp") | fromYaml | merge (dict) .Values.dashboard.labels | toJson }}
data:
  beam-xapp.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
