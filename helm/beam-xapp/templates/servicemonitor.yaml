{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{ include "beam-xapp.labels" (list . "xapp") | fromYaml | merge (dict) .Values.serviceMonitor.labels | toJson }}
spec:
  selector:
    matchLabels: {{- include "beam-xapp.selector" (list . "xapp") | nindent 6 }}
  endpoints:
    - port: http
      path: /ric/v1/metrics
      interval: {{ .Values.serviceMonitor.interval }}
{{- end }}
