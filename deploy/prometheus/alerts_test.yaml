# promtool test rules alerts_test.yaml
rule_files:
  - alerts.yaml

tests:
  - name: a restart is quiet, an outage is not
    interval: 1m
    input_series:
      - series: up{job="pulld", instance="restarted"}
        values: 1 0 1x5
      - series: up{job="pulld", instance="dead"}
        values: 1 0x6
    alert_rule_test:
      - alertname: PulldDown
        eval_time: 2m
        exp_alerts: []
      - alertname: PulldDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: pulld, instance: dead}
            exp_annotations:
              summary: pulld on dead does not answer; containers may not start there.
              runbook: docs/runbook.md#pullddown

  - name: the runtime may restart, but not stay away
    interval: 1m
    input_series:
      - series: pulld_runtime_reachable{job="pulld", instance="restarted"}
        values: 1 0 1x5
      - series: pulld_runtime_reachable{job="pulld", instance="away"}
        values: 1 0x6
    alert_rule_test:
      - alertname: PulldRuntimeUnreachable
        eval_time: 2m
        exp_alerts: []
      - alertname: PulldRuntimeUnreachable
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: pulld, instance: away}
            exp_annotations:
              summary: pulld on away cannot reach the container runtime.
              runbook: docs/runbook.md#pulldruntimeunreachable

  - name: a silent pull fires through the kubelet's back-off, and then clears
    interval: 1m
    input_series:
      - series: pulld_longest_silence_seconds{job="pulld", instance="stuck"}
        values: 0+60x5 0x15
      - series: pulld_runtime_shows_progress{job="pulld", instance="stuck"}
        values: 1x21
      - series: pulld_pulls_aside{job="pulld", instance="slow"}
        values: 1x21
      - series: pulld_runtime_shows_progress{job="pulld", instance="slow"}
        values: 1x21
    alert_rule_test:
      - alertname: PulldPullStuck
        eval_time: 3m
        exp_alerts: []
      - alertname: PulldPullStuck
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, job: pulld, instance: stuck}
            exp_annotations:
              summary: An image pull on stuck is making no progress.
              runbook: docs/runbook.md#pulldpullstuck
      - alertname: PulldPullStuck
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: pulld, instance: stuck}
            exp_annotations:
              summary: An image pull on stuck is making no progress.
              runbook: docs/runbook.md#pulldpullstuck
      - alertname: PulldPullStuck
        eval_time: 20m
        exp_alerts: []

  - name: without progress data only a very long pull counts as stuck
    interval: 1m
    input_series:
      - series: pulld_longest_silence_seconds{job="pulld", instance="crio"}
        values: 0+60x20
      - series: pulld_pulls_aside{job="pulld", instance="crio"}
        values: 0 1x20
      - series: pulld_runtime_shows_progress{job="pulld", instance="crio"}
        values: 0x21
    alert_rule_test:
      - alertname: PulldPullStuck
        eval_time: 14m
        exp_alerts: []
      - alertname: PulldPullStuck
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, job: pulld, instance: crio}
            exp_annotations:
              summary: An image pull on crio is making no progress.
              runbook: docs/runbook.md#pulldpullstuck

  - name: without progress data, a slow pull at the first scrape has not lasted yet
    interval: 1m
    input_series:
      - series: pulld_pulls_aside{job="pulld", instance="new"}
        values: 1x20
      - series: pulld_runtime_shows_progress{job="pulld", instance="new"}
        values: 0x20
    alert_rule_test:
      - alertname: PulldPullStuck
        eval_time: 0m
        exp_alerts: []
      - alertname: PulldPullStuck
        eval_time: 14m
        exp_alerts: []
      - alertname: PulldPullStuck
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: pulld, instance: new}
            exp_annotations:
              summary: An image pull on new is making no progress.
              runbook: docs/runbook.md#pulldpullstuck

  - name: pulls that fail in step with the kubelet's back-off fire; bursts, cancels or a second secret do not
    interval: 1m
    input_series:
      - series: pulld_pulls_finished_total{job="pulld", instance="typo", registry="r", result="error"}
        values: 0 3 4 5x4 6x4 7x4 8x4 9x4 10x4 11x29
      - series: pulld_pulls_finished_total{job="pulld", instance="typo", registry="r", result="success"}
        values: 0+9x60
      - series: pulld_failing_pods{job="pulld", instance="typo"}
        values: 0 1x59
      - series: pulld_pulls_finished_total{job="pulld", instance="two-secrets", registry="r", result="error"}
        values: 0+1x60
      - series: pulld_failing_pods{job="pulld", instance="two-secrets"}
        values: 0x60
      - series: pulld_pulls_finished_total{job="pulld", instance="hangs", registry="r", result="no_progress"}
        values: 0 1x9 2x9 3x9 4x9 5x19
      - series: pulld_pulls_finished_total{job="pulld", instance="burst", registry="r", result="error"}
        values: 0 20 40x58
      - series: pulld_pulls_finished_total{job="pulld", instance="twice", registry="r", result="error"}
        values: 0x20 1x9 2x29
      - series: pulld_pulls_finished_total{job="pulld", instance="long-ago", registry="r", result="error"}
        values: 99x60
      - series: pulld_pulls_finished_total{job="pulld", instance="churn", registry="r", result="pod_gone"}
        values: 0+9x60
    alert_rule_test:
      - alertname: PulldPullsFailing
        eval_time: 20m
        exp_alerts: []
      - alertname: PulldPullsFailing
        eval_time: 22m
        exp_alerts:
          - &typo
            exp_labels: {severity: warning, job: pulld, instance: typo, registry: r}
            exp_annotations:
              summary: Pulls from r keep failing on typo.
              runbook: docs/runbook.md#pulldpullsfailing
      - alertname: PulldPullsFailing
        eval_time: 42m
        exp_alerts:
          - *typo
          - exp_labels: {severity: warning, job: pulld, instance: hangs, registry: r}
            exp_annotations:
              summary: Pulls from r keep failing on hangs.
              runbook: docs/runbook.md#pulldpullsfailing
      - alertname: PulldPullsFailing
        eval_time: 55m
        exp_alerts: []

  - name: a kubelet that stays away fires; a boot, its restart or a runtime that is down does not
    interval: 1m
    input_series:
      - series: pulld_kubelet_seen{job="pulld", instance="bypassed"}
        values: 1 0x20
      - series: pulld_runtime_reachable{job="pulld", instance="bypassed"}
        values: 1x21
      - series: pulld_kubelet_seen{job="pulld", instance="booting"}
        values: 0x10 1x10
      - series: pulld_runtime_reachable{job="pulld", instance="booting"}
        values: 1x21
      - series: pulld_kubelet_seen{job="pulld", instance="restarted"}
        values: 1x11 0x4 1x4
      - series: pulld_runtime_reachable{job="pulld", instance="restarted"}
        values: 1x21
      - series: pulld_kubelet_seen{job="pulld", instance="no-runtime"}
        values: 0x21
      - series: pulld_runtime_reachable{job="pulld", instance="no-runtime"}
        values: 0x21
    alert_rule_test:
      - alertname: PulldKubeletBypassing
        eval_time: 0m
        exp_alerts: []
      - alertname: PulldKubeletBypassing
        eval_time: 15m
        exp_alerts: []
      - alertname: PulldKubeletBypassing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: pulld, instance: bypassed}
            exp_annotations:
              summary: The kubelet on bypassed does not use pulld, or is not running.
              runbook: docs/runbook.md#pulldkubeletbypassing

  - name: a short turn does not start a long wait's alert again, and the end of a pause sets off none
    interval: 1m
    input_series:
      - series: pulld_longest_wait_seconds{job="pulld", instance="turns"}
        values: 0+60x7 0 480 540 600 0 660
      - series: pulld_longest_wait_seconds{job="pulld", instance="resumed"}
        values: 0+60x7 0x6
      - series: pulld_admissions_paused{job="pulld", instance="resumed"}
        values: 1x7 0x6
    alert_rule_test:
      - alertname: PulldQueueWaitHigh
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: warning, job: pulld, instance: turns}
            exp_annotations:
              summary: A pull on turns has waited 11m 0s.
              runbook: docs/runbook.md#pulldqueuewaithigh

  - name: a long wait fires unless the operator asked for it
    interval: 1m
    input_series:
      - series: pulld_longest_wait_seconds{job="pulld", instance="busy"}
        values: 0+60x15
      - series: pulld_admissions_paused{job="pulld", instance="busy"}
        values: 0x15
      - series: pulld_longest_wait_seconds{job="pulld", instance="paused"}
        values: 0+60x15
      - series: pulld_admissions_paused{job="pulld", instance="paused"}
        values: 1x15
    alert_rule_test:
      - alertname: PulldQueueWaitHigh
        eval_time: 10m
        exp_alerts: []
      - alertname: PulldQueueWaitHigh
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: pulld, instance: busy}
            exp_annotations:
              summary: A pull on busy has waited 11m 0s.
              runbook: docs/runbook.md#pulldqueuewaithigh

  - name: steady throttling fires once for the fleet; a burst or a 5xx does not
    interval: 1m
    input_series:
      - series: pulld_throttled_total{job="pulld", instance="a", registry="docker.io"}
        values: 0+1x30
      - series: pulld_throttled_total{job="pulld", instance="b", registry="docker.io"}
        values: 0+1x30
      - series: pulld_throttled_total{job="pulld", instance="a", registry="burst"}
        values: 0x14 20x15
      - series: pulld_retries_total{job="pulld", instance="a", registry="flaky", cause="transient"}
        values: 0+9x30
    alert_rule_test:
      - alertname: PulldRegistryThrottling
        eval_time: 10m
        exp_alerts: []
      - alertname: PulldRegistryThrottling
        eval_time: 24m
        exp_alerts:
          - exp_labels: {severity: warning, registry: docker.io}
            exp_annotations:
              summary: Registry docker.io keeps answering 429 Too Many Requests.
              runbook: docs/runbook.md#pulldregistrythrottling

  - name: a refused reload and a start on the last good file both fire
    interval: 1m
    input_series:
      - series: pulld_config_last_reload_successful{job="pulld", instance="refused"}
        values: 1 0x8
      - series: pulld_config_last_reload_successful{job="pulld", instance="mended"}
        values: 1 0 0 1x6
      - series: pulld_config_last_reload_successful{job="pulld", instance="rebooted"}
        values: 1x9
      - series: pulld_config_using_last_good{job="pulld", instance="rebooted"}
        values: 0 1x8
    alert_rule_test:
      - alertname: PulldReloadFailed
        eval_time: 5m
        exp_alerts: []
      - alertname: PulldReloadFailed
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: pulld, instance: refused}
            exp_annotations:
              summary: pulld on refused refused its configuration and runs on an older one.
              runbook: docs/runbook.md#pulldreloadfailed
          - exp_labels: {severity: warning, job: pulld, instance: rebooted}
            exp_annotations:
              summary: pulld on rebooted refused its configuration and runs on an older one.
              runbook: docs/runbook.md#pulldreloadfailed

  - name: a pulld-watch that has gone fires, and one that restarts or never ran does not
    interval: 1m
    input_series:
      - series: pulld_watch_up{job="pulld", instance="gone"}
        values: 1 0x20
      - series: pulld_watch_up{job="pulld", instance="restarted"}
        values: 1 0 0 1x18
      - series: pulld_watch_up{job="pulld", instance="without"}
        values: 0x21
    alert_rule_test:
      - alertname: PulldWatchDown
        eval_time: 15m
        exp_alerts: []
      - alertname: PulldWatchDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: pulld, instance: gone}
            exp_annotations:
              summary: pulld on gone no longer hears of its pods, so they start later.
              runbook: docs/runbook.md#pulldwatchdown

  - name: a failed pre-pull fires once for the fleet; one that recovers or is cancelled does not
    interval: 1m
    input_series:
      - series: pulld_pre_pull_images{job="pulld", instance="a", state="failed", cause="refused"}
        values: 3x20
      - series: pulld_pre_pull_images{job="pulld", instance="b", state="failed", cause="refused"}
        values: 1x20
      - series: pulld_pre_pull_images{job="pulld", instance="c", state="failed", cause="refused"}
        values: 0x20
      - series: pulld_pre_pull_images{job="pulld", instance="c", state="failed", cause="cancelled"}
        values: 1x20
      - series: pulld_pre_pull_images{job="pulld", instance="c", state="retrying", cause="error"}
        values: 1x10 0x10
    alert_rule_test:
      - alertname: PulldPrePullFailed
        eval_time: 14m
        exp_alerts: []
      - alertname: PulldPrePullFailed
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, cause: refused}
            exp_annotations:
              summary: "A pre-pull is failing with cause refused; nodes affected: 2."
              runbook: docs/runbook.md#pulldprepullfailed
