{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "beam-xapp.labels" (list . "xapp") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "beam-xapp.selector" (list . "xapp") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        {{- if .Values.localRic.enabled }}
        - podSelector:
            matchLabels: {{- include "beam-xapp.selector" (list . "ric") | nindent 14 }}
        {{- else }}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ .Values.platform.namespace | quote }}}
        {{- end }}
        {{- range .Values.networkPolicy.extraPeers }}
        - {{ toJson . }}
        {{- end }}
      ports: [{port: 8080}, {port: 4560}, {port: 4561}]
    {{- with .Values.networkPolicy.monitoringNamespace }}
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote . }}}
      ports: [{port: 8080}]
    {{- end }}
{{- end }}
