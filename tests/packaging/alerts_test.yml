# promtool test rules. Each alert has a replica or a namespace that must fire, and one that must not.
rule_files: [../../deploy/helm/neutrond/monitoring/alerts.yml]

tests:
  - name: replicas go
    interval: 1m
    input_series:
      - {series: 'up{job="neutrond",instance="a"}', values: 1 0x30}
      - {series: 'up{job="neutrond",instance="b"}', values: 1x20 0x10}
    alert_rule_test:
      - {alertname: NeutrondReplicaDown, eval_time: 9m}
      - alertname: NeutrondReplicaDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: neutrond, instance: a}
            exp_annotations: {summary: a does not answer.}
      - {alertname: NeutrondUnavailable, eval_time: 20m}
      - alertname: NeutrondUnavailable
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No replica of neutrond answers, so builds fail."}

  - name: no replica is even scheduled
    interval: 1m
    alert_rule_test:
      - alertname: NeutrondUnavailable
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: neutrond}
            exp_annotations: {summary: "No replica of neutrond answers, so builds fail."}

  - name: the first internal error and a later one count, and bad models do not
    interval: 1m
    input_series:
      - {series: 'neutrond_requests_total{instance="a",code="INTERNAL"}', values: _x10 1x30 2x10}
      - {series: 'neutrond_requests_total{instance="b",code="INVALID_ARGUMENT"}', values: 0+9x50}
    alert_rule_test:
      - alertname: NeutrondInternalErrors
        eval_time: 12m
        exp_alerts: &internal
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a met a fault of its own. Its log has the request.}
      - {alertname: NeutrondInternalErrors, eval_time: 35m}
      - {alertname: NeutrondInternalErrors, eval_time: 45m, exp_alerts: *internal}

  - name: load
    interval: 1m
    input_series:
      - {series: 'neutrond_requests_total{namespace="busy",code="OK"}', values: 0+90x30}
      - {series: 'neutrond_requests_total{namespace="busy",code="RESOURCE_EXHAUSTED"}', values: 0+10x30}
      - {series: 'neutrond_requests_total{namespace="calm",code="OK"}', values: 0+99x30}
      - {series: 'neutrond_requests_total{namespace="calm",code="RESOURCE_EXHAUSTED"}', values: 0+1x30}
      - {series: 'neutrond_jobs_queued{instance="a",lane="compile"}', values: 33x30}
      - {series: 'neutrond_jobs_queued_limit{instance="a",lane="compile"}', values: 64x30}
      - {series: 'neutrond_jobs_queued{instance="b",lane="compile"}', values: 32x30}
      - {series: 'neutrond_jobs_queued_limit{instance="b",lane="compile"}', values: 64x30}
    alert_rule_test:
      - alertname: NeutrondOverloaded
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: busy}
            exp_annotations: {summary: 10% of calls are refused as busy. Add replicas.}
      - alertname: NeutrondQueueFilling
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, lane: compile}
            exp_annotations: {summary: The compile queue of a stays more than half full.}

  - name: the converter fails often, or once
    interval: 1m
    input_series:
      - {series: 'neutrond_toolchain_runs_total{namespace="often",toolchain="neutron@3.2.0",outcome="failed"}', values: 0+1x40}
      - {series: 'neutrond_toolchain_runs_total{namespace="often",toolchain="neutron@3.2.0",outcome="ok"}', values: 0+1x40}
      - {series: 'neutrond_toolchain_runs_total{namespace="once",toolchain="neutron@3.2.0",outcome="failed"}', values: 1x20 2x20}
    alert_rule_test:
      - alertname: NeutrondConverterFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: often}
            exp_annotations: {summary: "50% of the runs of NXP's converter fail. Run `neutrond --check-sdk`."}

  - name: the cache
    interval: 1m
    input_series:
      - {series: 'neutrond_cache_healthy{instance="a",tier="redis"}', values: 0x20}
      - {series: 'neutrond_cache_healthy{instance="b",tier="redis"}', values: 0x5 1x15}
      - {series: 'neutrond_cache_damaged_total{instance="a",tier="disk"}', values: 0x5 1x15}
      - {series: 'neutrond_cache_damaged_total{instance="b",tier="disk"}', values: 0x20}
    alert_rule_test:
      - alertname: NeutrondCacheTierDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, tier: redis}
            exp_annotations: {summary: "a cannot write to its redis cache, so it repeats work."}
      - alertname: NeutrondCacheDamaged
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, tier: disk}
            exp_annotations: {summary: a found damaged or forged entries in its disk cache. Its log names them.}

  # The clock starts at 0.
  - name: certificates and reloads
    interval: 1m
    input_series:
      - {series: 'neutrond_certificate_expiry_timestamp_seconds{instance="a",setting="tls_cert"}', values: 1200x30}
      - {series: 'neutrond_certificate_expiry_timestamp_seconds{instance="b",setting="tls_cert"}', values: 1200x5 700000x25}
      - {series: 'neutrond_files_current{instance="a",files="tokens"}', values: 1x5 0x25}
      - {series: 'neutrond_files_current{instance="b",files="tokens"}', values: 1x12 0x2 1x16}
    alert_rule_test:
      - alertname: NeutrondCertificateExpiring
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, setting: tls_cert}
            exp_annotations: {summary: The tls_cert of a expires within a week.}
      - {alertname: NeutrondCertificateExpired, eval_time: 15m}
      - alertname: NeutrondCertificateExpired
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, setting: tls_cert}
            exp_annotations: {summary: The tls_cert of a has expired.}
      - alertname: NeutrondReloadFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, files: tokens}
            exp_annotations: {summary: "a refuses its new tokens files, and would not start again. Its log says why."}
