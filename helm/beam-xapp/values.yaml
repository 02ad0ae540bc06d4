# The release's name is the xApp's name in the RIC. docs/deployment.md describes each value.

image:
  repository: beam-xapp
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Instances that divide the E2 nodes among them. Each has its own Deployment and Services.
shards: 1

# The xApp's settings, such as {method: paper, observe_only: true}.
settings: {}

# Python source by module name, for a `settings.method` of the form module:Class.
forecasters: {}

# One instance uses at most one core. It has no CPU limit, because throttling would delay controls.
resources:
  requests: {cpu: 250m, memory: 512Mi}
  limits: {memory: 2Gi}

# The O-RAN SC RIC. Not used with `localRic`.
platform:
  namespace: ricplt
  # The platform's config map with Redis's address. Empty keeps all state in memory.
  dbaasConfigMap: dbaas-appconfig

# Simulated E2 nodes, in one pod.
node:
  enabled: false
  # Empty means the platform's e2term over SCTP, or the local RIC over TCP.
  e2: ""
  scenario: demo
  # The service model, beam or rc. With rc, the nodes have `rcBeams` antennas and DFT beams, and
  # that grid is the default of settings.beam_grids.
  e2sm: beam
  rcBeams: 32
  count: 1
  # The first gNB id. Further nodes count up from it.
  firstId: 1
  # Further options of `e2sim node`, such as [--ues=16].
  args: []
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 2Gi}

# `e2sim ric` and a Redis in place of the platform, for a cluster that has no RIC.
localRic:
  enabled: false
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
  redis:
    image: redis:7.2-alpine
    resources:
      requests: {cpu: 25m, memory: 64Mi}
      limits: {memory: 1Gi}

networkPolicy:
  enabled: true
  # Pods in this namespace may reach the HTTP port. Empty admits no monitoring.
  monitoringNamespace: monitoring
  # Further NetworkPolicy peers that may reach all ports, such as [{ipBlock: {cidr: 10.0.0.5/32}}]
  # for an e2term on the host's network.
  extraPeers: []

# Needs the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 15s
  # The labels by which your Prometheus selects monitors, such as {release: prometheus}.
  labels: {}

# A config map for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# These hold for every pod.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
nodeSelector: {}
tolerations: []
