{{- range $instance := include "beam-xapp.instances" . | fromJsonArray }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $instance | quote }}
  labels: {{- include "beam-xapp.labels" (list $ "xapp") | nindent 4 }}
spec:
  replicas: 1
  # Two pods under one name would share its routes, and the old one would deregister the new.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "beam-xapp.selector" (list $ "xapp") | nindent 6 }}
      beam-xapp/shard: {{ $instance | quote }}
  template:
    metadata:
      labels:
        {{- include "beam-xapp.labels" (list $ "xapp") | nindent 8 }}
        beam-xapp/shard: {{ $instance | quote }}
      annotations:
        checksum/config: {{ print (include "beam-xapp.descriptor" $) (toJson $.Values.forecasters) | sha256sum | quote }}
        prometheus.io/scrape: "true"
        prometheus.io/path: /ric/v1/metrics
        prometheus.io/port: "8080"
    spec:
      {{- include "beam-xapp.pod" $ | nindent 6 }}
      # Deleting the subscriptions and deregistering can take 25 s.
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "beam-xapp.selector" (list $ "xapp") | nindent 14 }}
      containers:
        - name: beam-xapp
          {{- include "beam-xapp.container" $ | nindent 10 }}
          args: [beam-xapp, run]
          env:
            - {name: BEAM_XAPP_INSTANCE, value: {{ $instance | quote }}}
            - {name: XAPP_DESCRIPTOR_PATH, value: /opt/ric/config}
            - {name: RMR_SRC_ID, value: service-ricxapp-{{ $instance }}-rmr.{{ $.Release.Namespace }}}
            - {name: RMR_RTG_SVC, value: "4561"}
          {{- if $.Values.forecasters }}
            - {name: PYTHONPATH, value: /opt/forecasters}
          {{- end }}
          {{- if $.Values.localRic.enabled }}
            - {name: DBAAS_SERVICE_HOST, value: {{ include "beam-xapp.redisService" $ }}}
            - {name: DBAAS_SERVICE_PORT, value: "6379"}
          {{- else if $.Values.platform.dbaasConfigMap }}
          envFrom:
            - configMapRef: {name: {{ $.Values.platform.dbaasConfigMap | quote }}}
          {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: rmrdata, containerPort: 4560}
            - {name: rmrroute, containerPort: 4561}
          # On a processor unlike the one that built the image, the kernels are compiled again.
          startupProbe:
            httpGet: {path: /ric/v1/health/ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /ric/v1/health/alive, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /ric/v1/health/ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson $.Values.resources }}
          volumeMounts:
            - {name: config, mountPath: /opt/ric/config, readOnly: true}
            {{- if $.Values.forecasters }}
            - {name: forecasters, mountPath: /opt/forecasters, readOnly: true}
            {{- end }}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: {{ $.Release.Name }}-config}}
        {{- if $.Values.forecasters }}
        - {name: forecasters, configMap: {name: {{ $.Release.Name }}-forecasters}}
        {{- end }}
        - {name: tmp, emptyDir: {sizeLimit: 256Mi}}
{{- end }}
