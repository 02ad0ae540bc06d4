{{- if .Values.localRic.enabled }}
{{- $service := include "beam-xapp.ricService" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-ric
  labels: {{- include "beam-xapp.labels" (list . "ric") | nindent 4 }}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "beam-xapp.selector" (list . "ric") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "beam-xapp.labels" (list . "ric") | nindent 8 }}
    spec:
      {{- include "beam-xapp.pod" . | nindent 6 }}
      containers:
        - name: ric
          {{- include "beam-xapp.container" . | nindent 10 }}
          args:
            - e2sim
            - ric
            - --bind=0.0.0.0
            - --name={{ $service }}
            - --http-port=18080
            - --rmr-port=14560
            - --e2-port=16422
          ports:
            - {name: http, containerPort: 18080}
            - {name: rmr, containerPort: 14560}
            - {name: e2, containerPort: 16422}
          livenessProbe:
            httpGet: {path: /ric/v1/health/alive, port: http}
            initialDelaySeconds: 30
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /ric/v1/health/ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          resources: {{ toJson .Values.localRic.resources }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {sizeLimit: 256Mi}}
{{- end }}
