{{- if .Values.localRic.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "beam-xapp.ricService" . }}
  labels: {{- include "beam-xapp.labels" (list . "ric") | nindent 4 }}
spec:
  selector: {{- include "beam-xapp.selector" (list . "ric") | nindent 4 }}
  ports:
    - {name: http, port: 18080, targetPort: http}
    - {name: rmr, port: 14560, targetPort: rmr}
    - {name: e2, port: 16422, targetPort: e2}
{{- end }}
