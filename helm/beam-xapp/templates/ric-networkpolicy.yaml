{{- if and .Values.localRic.enabled .Values.networkPolicy.enabled }}
{{- range $component, $callers := dict "ric" (list "xapp" "node") "redis" (list "xapp") }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $.Release.Name }}-{{ $component }}
  labels: {{- include "beam-xapp.labels" (list $ $component) | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "beam-xapp.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        {{- range $callers }}
        - podSelector:
            matchLabels: {{- include "beam-xapp.selector" (list $ .) | nindent 14 }}
        {{- end }}
{{- end }}
{{- end }}
