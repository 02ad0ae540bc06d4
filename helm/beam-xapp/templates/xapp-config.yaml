apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-config
  labels: {{- include "beam-xapp.labels" (list . "xapp") | nindent 4 }}
data:
  config-file.json: |
    {{- include "beam-xapp.descriptor" . | nindent 4 }}
