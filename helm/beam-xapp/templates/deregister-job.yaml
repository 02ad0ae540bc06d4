{{- if not .Values.localRic.enabled }}
{{- $controls := (include "beam-xapp.descriptor" . | fromJson).controls }}
# A pod deregisters itself on SIGTERM. This removes the instances whose pods could not.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-deregister
  labels: {{- include "beam-xapp.labels" (list . "deregister") | nindent 4 }}
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 1
  activeDeadlineSeconds: 150
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      labels: {{- include "beam-xapp.labels" (list . "deregister") | nindent 8 }}
    spec:
      {{- include "beam-xapp.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: deregister
          {{- include "beam-xapp.container" . | nindent 10 }}
          args: [beam-xapp, deregister, {{ .Release.Name | quote }}, --wait-s=30]
          env:
            {{- range $name, $value := pick $controls "ric_url" "appmgr_url" "submgr_url" "sdl_namespace" }}
            - {name: BEAM_XAPP_{{ upper $name }}, value: {{ quote $value }}}
            {{- end }}
          {{- with .Values.platform.dbaasConfigMap }}
          envFrom:
            - configMapRef: {name: {{ quote . }}, optional: true}
          {{- end }}
          resources: {requests: {cpu: 10m, memory: 128Mi}, limits: {memory: 512Mi}}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {sizeLimit: 256Mi}}
{{- end }}
