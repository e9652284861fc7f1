# A team's server: neutrond, Redis and Prometheus. docs/deploy.md says how to make tokens.toml.
name: neutrond

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-ours: &ours
  image: ${NEUTROND_IMAGE:-neutrond}
  # The image is one that you built. A public registry's of the same name would be a stranger's.
  pull_policy: never

services:
  # Runs to its end before the others start.
  keys:
    <<: [*confined, *ours]
    restart: "no"
    user: "0:0"
    network_mode: none
    command: [sh, /make-keys, /run/neutrond-keys, /run/redis-keys]
    volumes: ["./make-keys:/make-keys:ro", "neutrond-keys:/run/neutrond-keys", "redis-keys:/run/redis-keys"]

  neutrond:
    <<: [*confined, *ours]
    environment:
      NEUTROND_TOKENS: /run/secrets/tokens
      NEUTROND_REDIS: rediss://redis:6379
      NEUTROND_REDIS_TLS_CA: /run/neutrond-keys/redis.crt
      NEUTROND_REDIS_SIGNING_KEY: /run/neutrond-keys/signing-key
      NEUTROND_CACHE_DISK: ${NEUTROND_CACHE_DISK:-20GiB}
    secrets: [tokens]
    ports: ["${NEUTROND_PORT:-50051}:50051"]
    networks: [default, cache]
    volumes: ["cache:/var/cache/neutrond", "neutrond-keys:/run/neutrond-keys:ro"]
    tmpfs: [/tmp]
    # The daemon lets running jobs finish for 330 s.
    stop_grace_period: 340s
    depends_on:
      keys: {condition: service_completed_successfully}
      redis: {condition: service_started}

  redis:
    <<: *confined
    image: redis:7.4-alpine
    user: redis
    command: [
      redis-server, --save, "", --maxmemory, 1gb, --maxmemory-policy, allkeys-lru,
      --port, "0", --tls-port, "6379", --tls-auth-clients, "no",
      --tls-cert-file, /run/redis-keys/tls.crt, --tls-key-file, /run/redis-keys/tls.key]
    networks: [cache]
    volumes: ["redis-keys:/run/redis-keys:ro"]
    depends_on:
      keys: {condition: service_completed_successfully}

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    # It asks for no password, so only this machine reaches it.
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../helm/neutrond/monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - metrics:/prometheus

networks:
  cache: {internal: true}

secrets:
  tokens: {file: ./tokens.toml}

volumes:
  cache:
  metrics:
  neutrond-keys:
  redis-keys:
