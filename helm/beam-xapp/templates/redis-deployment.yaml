{{- if .Values.localRic.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-redis
  labels: {{- include "beam-xapp.labels" (list . "redis") | nindent 4 }}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "beam-xapp.selector" (list . "redis") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "beam-xapp.labels" (list . "redis") | nindent 8 }}
    spec:
      {{- include "beam-xapp.pod" . | nindent 6 }}
      containers:
        - name: redis
          image: {{ quote .Values.localRic.redis.image }}
          securityContext: {{ toJson .Values.securityContext }}
          # In memory only, and guarded by the NetworkPolicy.
          args: [redis-server, --bind, 0.0.0.0, --port, "6379", --save, "", --protected-mode, "no"]
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 2
          resources: {{ toJson .Values.localRic.redis.resources }}
{{- end }}
