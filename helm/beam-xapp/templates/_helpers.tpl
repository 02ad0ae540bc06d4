{{/* The instances' names, as a JSON list. Every xApp template starts here, so the checks do too. */}}
{{- define "beam-xapp.instances" -}}
{{- $names := list .Release.Name }}
{{- if gt (int .Values.shards) 1 }}
  {{- $names = list }}
  {{- range until (int .Values.shards) }}
    {{- $names = append $names (printf "%s-%d" $.Release.Name .) }}
  {{- end }}
{{- end }}
{{- if gt (len (last $names)) 30 }}
  {{- fail (printf "the instance name %s is over 30 characters: shorten the release name" (last $names)) }}
{{- end }}
{{- if contains "http" .Release.Name }}
  {{- fail "the release name must not contain \"http\", which submgr would replace by \"rmr\"" }}
{{- end }}
{{- if contains "." .Release.Name }}
  {{- fail "the release name must not contain a dot, because Services are named after it" }}
{{- end }}
{{- if not .Values.localRic.enabled }}
  {{- if ne .Release.Namespace "ricxapp" }}
    {{- fail "appmgr routes only to xApps in ricxapp: use --namespace ricxapp, or --set localRic.enabled=true" }}
  {{- end }}
  {{- if and (gt (int .Values.shards) 1) (not .Values.platform.dbaasConfigMap) }}
    {{- fail "shards divide the nodes through Redis, so set platform.dbaasConfigMap" }}
  {{- end }}
{{- end }}
{{- toJson $names }}
{{- end }}

{{/* The selector of a component's pods. Takes (list $ COMPONENT). */}}
{{- define "beam-xapp.selector" -}}
app.kubernetes.io/name: {{ (first .).Chart.Name }}
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "beam-xapp.labels" -}}
{{ include "beam-xapp.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{/* The local RIC's Service and its Redis's. A Service's name starts with a letter, as a release's need not. */}}
{{- define "beam-xapp.ricService" }}service-{{ .Release.Name }}-ric{{ end }}
{{- define "beam-xapp.redisService" }}service-{{ .Release.Name }}-redis{{ end }}

{{/* The xApp's config-file.json. It registers its message types by itself. */}}
{{- define "beam-xapp.descriptor" -}}
{{- $controls := dict "bind" "0.0.0.0" "shards" (int .Values.shards) "sdl_namespace" .Release.Name }}
{{- if .Values.localRic.enabled }}
  {{- $_ := set $controls "ric_url" (printf "http://%s:18080" (include "beam-xapp.ricService" .)) }}
{{- else if not .Values.settings.ric_url }}
  {{- $ns := .Values.platform.namespace }}
  {{- $_ := set $controls "appmgr_url" (printf "http://service-%s-appmgr-http.%s:8080" $ns $ns) }}
  {{- $_ := set $controls "e2mgr_url" (printf "http://service-%s-e2mgr-http.%s:3800" $ns $ns) }}
  {{- $_ := set $controls "submgr_url" (printf "http://service-%s-submgr-http.%s:8088" $ns $ns) }}
  {{- $_ := set $controls "a1_url" (printf "http://service-%s-a1mediator-http.%s:10000" $ns $ns) }}
{{- end }}
{{- if and .Values.node.enabled (eq .Values.node.e2sm "rc") }}
  {{- $_ := set $controls "beam_grids" (list (dict "columns" (int .Values.node.rcBeams))) }}
{{- end }}
{{- range $name, $value := .Values.settings }}
  {{- $_ := set $controls $name $value }}
{{- end }}
{{- $ports := list (dict "name" "http" "port" 8080) (dict "name" "rmrdata" "port" 4560) (dict "name" "rmrroute" "port" 4561) }}
{{- dict "name" .Release.Name "version" .Chart.AppVersion "messaging" (dict "ports" $ports) "controls" $controls | toPrettyJson }}
{{- end }}

{{/* The fields of every pod's spec. */}}
{{- define "beam-xapp.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext: {{ toJson .Values.podSecurityContext }}
{{- range $name := list "imagePullSecrets" "nodeSelector" "tolerations" }}
{{- with get $.Values $name }}
{{ $name }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{/* The fields of every container of our image. Its entry point copies the compiled kernels to /tmp. */}}
{{- define "beam-xapp.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext: {{ toJson .Values.securityContext }}
{{- end }}
