{{- with .Values.forecasters }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-forecasters
  labels: {{- include "beam-xapp.labels" (list $ "xapp") | nindent 4 }}
data:
  {{- range $module, $source := . }}
  {{ $module }}.py: {{ toJson $source }}
  {{- end }}
{{- end }}
