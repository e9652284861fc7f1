# For a scrape job named neutrond. A bad model or option is the caller's fault, and alerts nobody.
groups:
  - name: neutrond
    rules:
      - alert: NeutrondUnavailable
        expr: max by (namespace) (up{job="neutrond"}) == 0 or absent(up{job="neutrond"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of neutrond answers, so builds fail.

      - alert: NeutrondReplicaDown
        expr: up{job="neutrond"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      # A counter appears with its first event, which `increase` would miss.
      - alert: NeutrondInternalErrors
        expr: |
          sum by (namespace, instance) (
            increase(neutrond_requests_total{code="INTERNAL"}[15m]) > 0
            or (neutrond_requests_total{code="INTERNAL"} unless neutrond_requests_total{code="INTERNAL"} offset 15m)
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} met a fault of its own. Its log has the request."

      - alert: NeutrondOverloaded
        expr: |
          sum by (namespace) (rate(neutrond_requests_total{code="RESOURCE_EXHAUSTED"}[5m]))
          / sum by (namespace) (rate(neutrond_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls are refused as busy. Add replicas."

      - alert: NeutrondQueueFilling
        expr: neutrond_jobs_queued / neutrond_jobs_queued_limit > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.lane }} queue of {{ $labels.instance }} stays more than half full."

      - alert: NeutrondConverterFailing
        expr: |
          sum by (namespace) (rate(neutrond_toolchain_runs_total{toolchain!="reference",outcome="failed"}[30m]))
          / sum by (namespace) (rate(neutrond_toolchain_runs_total{toolchain!="reference"}[30m])) > 0.25
          and sum by (namespace) (increase(neutrond_toolchain_runs_total{toolchain!="reference",outcome="failed"}[30m])) >= 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the runs of NXP's converter fail. Run `neutrond --check-sdk`."

      - alert: NeutrondCacheTierDown
        expr: neutrond_cache_healthy == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot write to its {{ $labels.tier }} cache, so it repeats work."

      - alert: NeutrondCacheDamaged
        expr: increase(neutrond_cache_damaged_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} found damaged or forged entries in its {{ $labels.tier }} cache. Its log names them."

      - alert: NeutrondCertificateExpiring
        expr: neutrond_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.setting }} of {{ $labels.instance }} expires within a week."

      - alert: NeutrondCertificateExpired
        expr: neutrond_certificate_expiry_timestamp_seconds - time() <= 0
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.setting }} of {{ $labels.instance }} has expired."

      - alert: NeutrondReloadFailing
        expr: neutrond_files_current == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses its new {{ $labels.files }} files, and would not start again. Its log says why."
