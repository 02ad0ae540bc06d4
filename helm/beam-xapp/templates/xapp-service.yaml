{{- range $instance := include "beam-xapp.instances" . | fromJsonArray }}
{{- range $role, $ports := dict "http" (dict "http" 8080) "rmr" (dict "rmrdata" 4560 "rmrroute" 4561) }}
---
apiVersion: v1
kind: Service
metadata:
  name: service-ricxapp-{{ $instance }}-{{ $role }}
  labels:
    {{- include "beam-xapp.labels" (list $ "xapp") | nindent 4 }}
    beam-xapp/shard: {{ $instance | quote }}
spec:
  # rtmgr and submgr call back within seconds, which may be before a probe has seen the pod ready.
  publishNotReadyAddresses: true
  selector:
    {{- include "beam-xapp.selector" (list $ "xapp") | nindent 4 }}
    beam-xapp/shard: {{ $instance | quote }}
  ports:
    {{- range $name, $port := $ports }}
    - {name: {{ $name }}, port: {{ $port }}, targetPort: {{ $name }}}
    {{- end }}
{{- end }}
{{- end }}
