# promtool test rules rules_test.yml. Each alert has a series that fires it, and near misses.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="moonquake-engine",instance="dead"}', values: 0x10}
      - {series: 'up{job="moonquake-engine",instance="restarted"}', values: 1x7 0x2}
      - {series: 'up{job="other",instance="dead"}', values: 0x10}
      - {series: 'moonquake_engine_available{instance="dead"}', values: 0x10}
      - {series: 'moonquake_engine_available{instance="restarted"}', values: 1x7 0x2}
      - {series: 'moonquake_history_readable{instance="dead"}', values: 0x10}
      - {series: 'moonquake_history_readable{instance="replaced"}', values: 1x7 0x2}
    alert_rule_test:
      - eval_time: 10m
        alertname: MoonquakeTargetDown
        exp_alerts:
          - exp_labels: {severity: warning, job: moonquake-engine, instance: dead}
            exp_annotations: {summary: dead does not answer scrapes.}
      - eval_time: 10m
        alertname: MoonquakeEngineUnavailable
        exp_alerts:
          - exp_labels: {severity: critical, instance: dead}
            exp_annotations: {summary: "An engine in dead did not start, or has shut down."}
      - eval_time: 10m
        alertname: MoonquakeHistoryUnreadable
        exp_alerts:
          - exp_labels: {severity: warning, instance: dead}
            exp_annotations: {summary: dead cannot read its history; its log says why.}

  - interval: 1m
    input_series:
      - {series: 'moonquake_engine_tasks_submitted_total{instance="bad"}', values: 0+1000x20}
      - {series: 'moonquake_engine_tasks_failed_total{instance="bad",reason="stale"}', values: 0+10x20}
      - {series: 'moonquake_engine_tasks_failed_total{instance="bad",reason="timeout"}', values: 0+10x20}
      - {series: 'moonquake_engine_tasks_submitted_total{instance="fine"}', values: 0+1000x20}
      - {series: 'moonquake_engine_tasks_failed_total{instance="fine",reason="stale"}', values: 0+9x20}
      - {series: 'moonquake_engine_tasks_failed_total{instance="fine",reason="canceled"}', values: 0+500x20}
      - {series: 'moonquake_engine_tasks_submitted_total{instance="idle"}', values: 5x20}
      - {series: 'moonquake_engine_tasks_failed_total{instance="idle",reason="stale"}', values: 5x20}
      - {series: 'moonquake_engine_transport_failovers_total{instance="bad",transport="rdma"}', values: 0+1x20}
      - {series: 'moonquake_engine_transport_failovers_total{instance="once",transport="rdma"}', values: 0x16 900x3}
    alert_rule_test:
      - eval_time: 20m
        alertname: MoonquakeTasksFailing
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations: {summary: 2% of the tasks of bad fail.}
      - eval_time: 20m
        alertname: MoonquakeFallingBack
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, transport: rdma}
            exp_annotations: {summary: Tasks of bad keep moving off rdma.}

  # NIC 0 is dead, 1 has a dead peer, 2 is idle, 3 flaps, and 4 had one outage with many peers.
  - interval: 1m
    input_series:
      - {series: 'moonquake_engine_rails{instance="a",nic="0",state="up"}', values: 0x15}
      - {series: 'moonquake_engine_rails{instance="a",nic="0",state="down"}', values: 2x15}
      - {series: 'moonquake_engine_rail_faults_total{instance="a",nic="0"}', values: 0x4 2x10}
      - {series: 'moonquake_engine_rails{instance="a",nic="1",state="up"}', values: 1x15}
      - {series: 'moonquake_engine_rails{instance="a",nic="1",state="down"}', values: 1x15}
      - {series: 'moonquake_engine_rails{instance="a",nic="2",state="up"}', values: 0x15}
      - {series: 'moonquake_engine_rails{instance="a",nic="2",state="down"}', values: 0x15}
      - {series: 'moonquake_engine_rails{instance="a",nic="3",state="up"}', values: 2x14 0}
      - {series: 'moonquake_engine_rails{instance="a",nic="3",state="down"}', values: 0x14 2}
      - {series: 'moonquake_engine_rail_faults_total{instance="a",nic="3"}', values: 0+2x15}
      - {series: 'moonquake_engine_rails{instance="a",nic="4",state="up"}', values: 100x15}
      - {series: 'moonquake_engine_rail_faults_total{instance="a",nic="4"}', values: 0x7 100x7}
    alert_rule_test:
      - eval_time: 15m
        alertname: MoonquakeNicDown
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, nic: 0, state: down}
            exp_annotations: {summary: NIC 0 of a reaches no peer.}
      - eval_time: 15m
        alertname: MoonquakeRailsFlapping
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, nic: 3}
            exp_annotations: {summary: The rails of NIC 3 of a keep failing.}

  - interval: 5m
    input_series:
      - {series: 'moonquake_failure_age_seconds{signature="v1-new"}', values: 86000x3}
      - {series: 'moonquake_failure_age_seconds{signature="v1-old"}', values: 87000x3}
      - {series: 'moonquake_failures_open{class="deterministic",kind="leak"}', values: 1x3}
      - {series: 'moonquake_failures_open{class="flaky",kind="data-race"}', values: 1x3}
      - {series: 'moonquake_failures_open{class="infrastructure",kind="download"}', values: 1x3}
      # The test's clock starts at 0.
      - {series: 'moonquake_leg_last_success_timestamp_seconds{leg="asan"}', values: -260000x3}
      - {series: 'moonquake_leg_last_success_timestamp_seconds{leg="tsan"}', values: -250000x3}
      - {series: 'moonquake_benchmark_ratio{case="tcp",baseline="socket"}', values: 1 1 1 0.75}
      - {series: 'moonquake_benchmark_ratio{case="shm",baseline="memcpy"}', values: 1 1 1 0.85}
      - {series: 'moonquake_benchmark_ratio{case="idle",baseline="1-percent"}', values: 0.01 0.01 0.01 0.03}
    alert_rule_test:
      - eval_time: 15m
        alertname: MoonquakeNewFailure
        exp_alerts:
          - exp_labels: {severity: info, signature: v1-new}
            exp_annotations: {summary: "Failure v1-new is new, or has come back."}
      - eval_time: 15m
        alertname: MoonquakeFailingEveryRun
        exp_alerts:
          - exp_labels: {severity: warning, class: deterministic, kind: leak}
            exp_annotations: {summary: "A deterministic failure is open: leak."}
      - eval_time: 15m
        alertname: MoonquakeLegNotPassing
        exp_alerts:
          - exp_labels: {severity: warning, leg: asan}
            exp_annotations: {summary: Leg asan has not passed in three days.}
      - eval_time: 15m
        alertname: MoonquakeBenchmarkMoved
        exp_alerts:
          - exp_labels: {severity: info, case: tcp, baseline: socket}
            exp_annotations: {summary: tcp is 25% off its week's median.}
