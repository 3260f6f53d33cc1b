groups:
  - name: moonquake-targets
    rules:
      - alert: MoonquakeTargetDown
        expr: up{job=~"moonquake-.+"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

  - name: moonquake-engine
    rules:
      - alert: MoonquakeEngineUnavailable
        expr: moonquake_engine_available == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "An engine in {{ $labels.instance }} did not start, or has shut down."

      # To cancel is the program's own choice.
      - alert: MoonquakeTasksFailing
        expr: >
          sum without (reason) (rate(moonquake_engine_tasks_failed_total{reason!="canceled"}[5m]))
          / rate(moonquake_engine_tasks_submitted_total[5m]) > 0.01
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the tasks of {{ $labels.instance }} fail."

      # While a rail to another peer is up, it is not this NIC's fault.
      - alert: MoonquakeNicDown
        expr: >
          moonquake_engine_rails{state="down"} > 0
          and ignoring (state) moonquake_engine_rails{state="up"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "NIC {{ $labels.nic }} of {{ $labels.instance }} reaches no peer."

      # For each rail, since one outage of a NIC is a fault for every peer.
      - alert: MoonquakeRailsFlapping
        expr: >
          increase(moonquake_engine_rail_faults_total[15m])
          / (sum without (state) (max_over_time(moonquake_engine_rails{state="up"}[15m])) > 0) > 5
        labels: {severity: warning}
        annotations:
          summary: "The rails of NIC {{ $labels.nic }} of {{ $labels.instance }} keep failing."

      - alert: MoonquakeFallingBack
        expr: rate(moonquake_engine_transport_failovers_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Tasks of {{ $labels.instance }} keep moving off {{ $labels.transport }}."

  - name: moonquake-history
    rules:
      - alert: MoonquakeHistoryUnreadable
        expr: moonquake_history_readable == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot read its history; its log says why."

      - alert: MoonquakeNewFailure
        expr: moonquake_failure_age_seconds < 24 * 3600
        labels: {severity: info}
        annotations:
          summary: "Failure {{ $labels.signature }} is new, or has come back."

      - alert: MoonquakeFailingEveryRun
        expr: moonquake_failures_open{class=~"deterministic|build"} > 0
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.class }} failure is open: {{ $labels.kind }}."

      # Also when the nightly has stopped running.
      - alert: MoonquakeLegNotPassing
        expr: time() - moonquake_leg_last_success_timestamp_seconds > 3 * 24 * 3600
        labels: {severity: warning}
        annotations:
          summary: "Leg {{ $labels.leg }} has not passed in three days."

      # A cost that is next to nothing, such as an idle engine's, may double and mean nothing.
      - alert: MoonquakeBenchmarkMoved
        expr: >
          abs(moonquake_benchmark_ratio / quantile_over_time(0.5, moonquake_benchmark_ratio[7d]) - 1)
          > 0.2
          unless max_over_time(moonquake_benchmark_ratio[7d]) < 0.1
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.case }} is {{ $value | humanizePercentage }} off its week's median."
