# Run with `promtool test rules alerts.test.yml`. Each alert has an instance for which it must fire and
# one for which it must stay quiet: promtool fails on any alert that is not listed.

rule_files: [alerts.yml]

tests:
  - name: InstepDown
    interval: 1m
    input_series:
      - series: up{job="instep", instance="firing"}
        values: 0x10
      - series: up{job="instep", instance="quiet"}
        values: 1 0 0 1x8
    alert_rule_test:
      - alertname: InstepDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { job: instep, instance: firing, severity: critical }
            exp_annotations:
              summary: The engine does not answer, so nothing is pulled or sent.
              runbook: docs/metrics.md#instepdown

  - name: InstepDown when the job has no target
    interval: 1m
    alert_rule_test:
      - alertname: InstepDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { job: instep, severity: critical }
            exp_annotations:
              summary: The engine does not answer, so nothing is pulled or sent.
              runbook: docs/metrics.md#instepdown

  - name: InstepHomeUnreachable
    interval: 1m
    input_series:
      - series: instep_home_up{job="instep", instance="firing"}
        values: 0x10
      - series: instep_home_up{job="instep", instance="quiet"}
        values: 1 0 0 1x8
    alert_rule_test:
      - alertname: InstepHomeUnreachable
        eval_time: 6m
        exp_alerts:
          - exp_labels: { job: instep, instance: firing, severity: critical }
            exp_annotations:
              summary: Home does not serve the engine, so all work waits.
              runbook: docs/metrics.md#instephomeunreachable

  - name: InstepPeerFailing
    interval: 1m
    input_series:
      - series: instep_peer_failing{job="instep", instance="firing", peer="bob"}
        values: 1x20
      - series: instep_peer_failing{job="instep", instance="quiet", peer="bob"}
        values: 1x10 0 1x9
    alert_rule_test:
      - alertname: InstepPeerFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: { job: instep, instance: firing, peer: bob, severity: warning }
            exp_annotations:
              summary: Pulling from or offering to bob fails.
              runbook: docs/metrics.md#insteppeerfailing

  - name: InstepLoginRefused
    interval: 1m
    input_series:
      - series: instep_peer_login_refused{job="instep", instance="firing", peer="bob"}
        values: 1x20
      - series: instep_peer_login_refused{job="instep", instance="quiet", peer="bob"}
        values: 1x10 0x10
    alert_rule_test:
      - alertname: InstepLoginRefused
        eval_time: 16m
        exp_alerts:
          - exp_labels: { job: instep, instance: firing, peer: bob, severity: warning }
            exp_annotations:
              summary: bob does not accept our login, so it is sent nothing.
              runbook: docs/metrics.md#insteploginrefused

  - name: InstepReconciliationOverdue
    interval: 1m
    input_series:
      - series: instep_reconcile_due_timestamp_seconds{job="instep", instance="firing", peer="bob"}
        values: 1+60x400
      - series: instep_reconcile_due_timestamp_seconds{job="instep", instance="quiet", peer="bob"}
        values: 0x400
      - series: instep_reconcile_due_timestamp_seconds{job="instep", instance="not-yet-due", peer="bob"}
        values: 86400x400
    alert_rule_test:
      - alertname: InstepReconciliationOverdue
        eval_time: 370m
        exp_alerts:
          - exp_labels: { job: instep, instance: firing, peer: bob, severity: warning }
            exp_annotations:
              summary: A reconciliation with bob has been due for 6 hours.
              runbook: docs/metrics.md#instepreconciliationoverdue

  - name: InstepFillingHeldBack
    interval: 1m
    input_series:
      - series: instep_filling_held_back{job="instep", instance="firing"}
        values: 1x20
      - series: instep_filling_held_back{job="instep", instance="quiet"}
        values: 0x20
    alert_rule_test:
      - alertname: InstepFillingHeldBack
        eval_time: 16m
        exp_alerts:
          - exp_labels: { job: instep, instance: firing, severity: warning }
            exp_annotations:
              summary: Home has max_aged_manifests old manifests, and gets no more.
              runbook: docs/metrics.md#instepfillingheldback

  - name: InstepBacklogAgeing
    interval: 1m
    input_series:
      - series: instep_backlog_age_seconds{job="instep", instance="firing", peer="bob"}
        values: 21601+60x20
      - series: instep_backlog_age_seconds{job="instep", instance="quiet", peer="bob"}
        values: 3600+60x20
    alert_rule_test:
      - alertname: InstepBacklogAgeing
        eval_time: 16m
        exp_alerts:
          - exp_labels: { job: instep, instance: firing, peer: bob, severity: warning }
            exp_annotations:
              summary: An offer has waited over 6 hours for bob.
              runbook: docs/metrics.md#instepbacklogageing

  - name: InstepIncomplete
    interval: 1m
    input_series:
      - series: instep_completeness{job="instep", instance="firing", peer="bob", verdict="incomplete"}
        values: 1x70
      - series: instep_completeness{job="instep", instance="quiet", peer="bob", verdict="by_policy"}
        values: 1x70
    alert_rule_test:
      - alertname: InstepIncomplete
        eval_time: 61m
        exp_alerts:
          - exp_labels: { job: instep, instance: firing, peer: bob, verdict: incomplete, severity: warning }
            exp_annotations:
              summary: Home is not complete against bob.
              runbook: docs/metrics.md#instepincomplete

  - name: InstepActorRestarting
    interval: 1m
    input_series:
      - series: instep_actor_restarts_total{job="instep", instance="firing", actor="fetch"}
        values: 0x65 1x5
      - series: instep_actor_restarts_total{job="instep", instance="quiet", actor="fetch"}
        values: 0 1x70
    alert_rule_test:
      - alertname: InstepActorRestarting
        eval_time: 70m
        exp_alerts:
          - exp_labels: { job: instep, instance: firing, actor: fetch, severity: warning }
            exp_annotations:
              summary: The fetch actor has restarted in the last hour.
              runbook: docs/metrics.md#instepactorrestarting

  - name: InstepStoreUnwritable
    interval: 1m
    input_series:
      - series: instep_store_writable{job="instep", instance="firing"}
        values: 0x5
      - series: instep_store_writable{job="instep", instance="quiet"}
        values: 0 1x5
    alert_rule_test:
      - alertname: InstepStoreUnwritable
        eval_time: 3m
        exp_alerts:
          - exp_labels: { job: instep, instance: firing, severity: critical }
            exp_annotations:
              summary: The store cannot be written, so all work waits.
              runbook: docs/metrics.md#instepstoreunwritable

  - name: InstepStoreDamaged
    interval: 1m
    input_series:
      - series: instep_store_damaged_copies{job="instep", instance="firing"}
        values: 0 1x5
      - series: instep_store_damaged_copies{job="instep", instance="quiet"}
        values: 0x6
    alert_rule_test:
      - alertname: InstepStoreDamaged
        eval_time: 3m
        exp_alerts:
          - exp_labels: { job: instep, instance: firing, severity: warning }
            exp_annotations:
              summary: A damaged store was moved aside.
              runbook: docs/metrics.md#instepstoredamaged

  - name: InstepReloadFailed
    interval: 1m
    input_series:
      - series: instep_config_last_reload_successful{job="instep", instance="firing"}
        values: 0x10
      - series: instep_config_last_reload_successful{job="instep", instance="quiet"}
        values: 0 0 1x8
    alert_rule_test:
      - alertname: InstepReloadFailed
        eval_time: 6m
        exp_alerts:
          - exp_labels: { job: instep, instance: firing, severity: warning }
            exp_annotations:
              summary: The configuration has a mistake, and the next start will fail.
              runbook: docs/metrics.md#instepreloadfailed
