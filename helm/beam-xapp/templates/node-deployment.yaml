{{- if .Values.node.enabled }}
{{- $ns := .Values.platform.namespace }}
{{- $e2 := printf "sctp://service-%s-e2term-sctp-alpha.%s:36422" $ns $ns }}
{{- if .Values.localRic.enabled }}
  {{- $e2 = printf "tcp://%s:16422" (include "beam-xapp.ricService" .) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-node
  labels: {{- include "beam-xapp.labels" (list . "node") | nindent 4 }}
spec:
  replicas: 1
  # The RIC takes one connection for each node id.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "beam-xapp.selector" (list . "node") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "beam-xapp.labels" (list . "node") | nindent 8 }}
    spec:
      {{- include "beam-xapp.pod" . | nindent 6 }}
      containers:
        - name: node
          {{- include "beam-xapp.container" . | nindent 10 }}
          args:
            - e2sim
            - node
            - {{ quote .Values.node.scenario }}
            - {{ printf "--e2=%s" (.Values.node.e2 | default $e2) | quote }}
            - --nodes={{ int64 .Values.node.count }}
            - --id={{ int64 .Values.node.firstId }}
            {{- if eq .Values.node.e2sm "rc" }}
            - --e2sm=rc
            - --antennas={{ int64 .Values.node.rcBeams }}
            {{- end }}
            {{- range .Values.node.args }}
            - {{ quote . }}
            {{- end }}
          resources: {{ toJson .Values.node.resources }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {sizeLimit: 256Mi}}
{{- end }}
