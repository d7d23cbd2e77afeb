groups:
  - name: pulld
    rules:
      - alert: PulldDown
        expr: up{job="pulld"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "pulld on {{ $labels.instance }} does not answer; containers may not start there."
          runbook: docs/runbook.md#pullddown

      - alert: PulldRuntimeUnreachable
        expr: pulld_runtime_reachable{job="pulld"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "pulld on {{ $labels.instance }} cannot reach the container runtime."
          runbook: docs/runbook.md#pulldruntimeunreachable

      # The window bridges the kubelet's back-off between two tries of the same image. Without
      # progress data, all that shows is that some pull has been slow for a long time. The offset
      # keeps a window that has only its first sample from counting as 15 minutes.
      - alert: PulldPullStuck
        expr: |
          (
            max_over_time(pulld_longest_silence_seconds{job="pulld"}[10m]) > 180
            unless pulld_runtime_shows_progress{job="pulld"} == 0
          ) or (
            min_over_time(pulld_pulls_aside{job="pulld"}[15m]) > 0
            and pulld_pulls_aside{job="pulld"} offset 15m > 0
            and pulld_runtime_shows_progress{job="pulld"} == 0
          )
        labels:
          severity: warning
        annotations:
          summary: "An image pull on {{ $labels.instance }} is making no progress."
          runbook: docs/runbook.md#pulldpullstuck

      # The first window bridges the kubelet's back-off and a slow failure. The second keeps out a
      # failure or two that happen to fall close together. The gauge keeps out pods that try wrong
      # credentials first, and then get their image.
      - alert: PulldPullsFailing
        expr: |
          sum without (result) (increase(pulld_pulls_finished_total{job="pulld", result=~"error|no_progress|timeout|no_space|login_spent|queue_full"}[12m])) > 0
          and
          sum without (result) (increase(pulld_pulls_finished_total{job="pulld", result=~"error|no_progress|timeout|no_space|login_spent|queue_full"}[30m])) > 2.5
          unless ignoring (registry) pulld_failing_pods{job="pulld"} == 0
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: "Pulls from {{ $labels.registry }} keep failing on {{ $labels.instance }}."
          runbook: docs/runbook.md#pulldpullsfailing

      # A kubelet keeps asking about images even on an idle node, but does not start without its
      # runtime.
      - alert: PulldKubeletBypassing
        expr: |
          pulld_kubelet_seen{job="pulld"} == 0
          and pulld_runtime_reachable{job="pulld"} == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The kubelet on {{ $labels.instance }} does not use pulld, or is not running."
          runbook: docs/runbook.md#pulldkubeletbypassing

      # The gauge, as the histogram learns of a wait only when the pull has ended. The window bridges
      # a short turn, after which the pull is queued again.
      - alert: PulldQueueWaitHigh
        expr: |
          max_over_time(pulld_longest_wait_seconds{job="pulld"}[3m]) > 300
          unless pulld_admissions_paused{job="pulld"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "A pull on {{ $labels.instance }} has waited {{ $value | humanizeDuration }}."
          runbook: docs/runbook.md#pulldqueuewaithigh

      # Summed, as a registry's quota is usually shared by the nodes.
      - alert: PulldRegistryThrottling
        expr: |
          sum by (registry) (increase(pulld_throttled_total{job="pulld"}[10m])) > 5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Registry {{ $labels.registry }} keeps answering 429 Too Many Requests."
          runbook: docs/runbook.md#pulldregistrythrottling

      - alert: PulldReloadFailed
        expr: |
          pulld_config_last_reload_successful{job="pulld"} == 0
          or pulld_config_using_last_good{job="pulld"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "pulld on {{ $labels.instance }} refused its configuration and runs on an older one."
          runbook: docs/runbook.md#pulldreloadfailed

      # A node that has never had pulld-watch is set up that way.
      - alert: PulldWatchDown
        expr: |
          pulld_watch_up{job="pulld"} == 0
          and max_over_time(pulld_watch_up{job="pulld"}[1d]) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "pulld on {{ $labels.instance }} no longer hears of its pods, so they start later."
          runbook: docs/runbook.md#pulldwatchdown

      # Summed, as the nodes usually share their list, and so its mistakes.
      - alert: PulldPrePullFailed
        expr: |
          count by (cause) (pulld_pre_pull_images{job="pulld", state=~"failed|retrying", cause!="cancelled"} > 0)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "A pre-pull is failing with cause {{ $labels.cause }}; nodes affected: {{ $value }}."
          runbook: docs/runbook.md#pulldprepullfailed
