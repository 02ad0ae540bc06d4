{{- if .Values.localRic.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "beam-xapp.redisService" . }}
  labels: {{- include "beam-xapp.labels" (list . "redis") | nindent 4 }}
spec:
  selector: {{- include "beam-xapp.selector" (list . "redis") | nindent 4 }}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
{{- end }}
