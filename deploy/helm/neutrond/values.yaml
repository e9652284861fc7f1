image:
  # Build docker/Dockerfile, or Dockerfile.sdk, and push it to your own registry. Required.
  repository: ""
  # The default is the chart's version.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Ignored while autoscaling is on.
replicas: 2

# Choose at least one of auth.tokensSecret, tls.requireClientCertificates and auth.insecure.
# Running replicas take up changes to the Secrets for tokens, certificates and signing keys.
auth:
  # A Secret whose key tokens.toml is the daemon's tokens file.
  tokensSecret: ""
  # Serve anyone who can reach the pods.
  insecure: false

tls:
  # A Secret with tls.crt and tls.key, as cert-manager makes them.
  secret: ""
  # Clients must show a certificate from the authority in that Secret's ca.crt.
  requireClientCertificates: false

redis:
  # A Secret whose key url names your own Redis.
  urlSecret: ""
  # For a rediss:// URL there: a Secret whose ca.crt is the authority of your Redis, if the system lacks it.
  tlsSecret: ""
  # Show your Redis the tls.crt and tls.key of that Secret.
  clientCertificate: false
  # A Secret whose key signing-key signs the entries. Without it, the chart makes a random one and keeps it.
  signingKeySecret: ""
  # Without urlSecret, run one Redis beside the replicas. It keeps nothing across a restart.
  bundled: true
  # Reach it over TLS, with a certificate that the chart makes. Changing this restarts it.
  bundledTls: true
  image: redis:7.4-alpine
  maxMemory: 1gb
  resources:
    requests: {cpu: 100m, memory: 1536Mi}
    limits: {memory: 1536Mi}

# Flags of `neutrond --help`, without their dashes. The daemon counts the node's cores, not the pod's share.
settings:
  workers: 4
  sdk-runs: 2
  sdk-memory: 2GiB
  job-memory: 2GiB
  cache-memory: 256MiB
  cache-disk: 4GiB

# The memory covers sdk-runs times sdk-memory, job-memory and cache-memory.
resources:
  requests: {cpu: "2", memory: 7Gi}
  limits: {memory: 7Gi}

# The source of each replica's cache volume. It must be larger than cache-disk.
cacheVolume:
  emptyDir: {sizeLimit: 5Gi}

# How long a replica that is told to stop may go on with its jobs.
drainSeconds: 330

service:
  type: ClusterIP
  annotations: {}

# A Gateway API route, which balances each request of clients outside the cluster.
route:
  enabled: false
  parentRefs: []
  hostnames: []

autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  cpuPercent: 70
  # Waiting jobs for each replica; 0 is off. A custom metrics adapter must serve neutrond_jobs_queued.
  queuedJobs: 0

disruptionBudget:
  enabled: true
  maxUnavailable: 1

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap that Grafana's sidecar loads.
  dashboard: false
  # What your Prometheus selects them by.
  labels: {}

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
