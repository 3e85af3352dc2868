# Prometheus alert rules for engines scraped under the job name `instep`.

groups:
  - name: instep
    rules:
      - alert: InstepDown
        expr: up{job="instep"} == 0 or absent(up{job="instep"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The engine does not answer, so nothing is pulled or sent."
          runbook: docs/metrics.md#instepdown

      - alert: InstepHomeUnreachable
        expr: instep_home_up{job="instep"} == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Home does not serve the engine, so all work waits."
          runbook: docs/metrics.md#instephomeunreachable

      - alert: InstepPeerFailing
        expr: instep_peer_failing{job="instep"} == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Pulling from or offering to {{ $labels.peer }} fails."
          runbook: docs/metrics.md#insteppeerfailing

      - alert: InstepLoginRefused
        expr: instep_peer_login_refused{job="instep"} == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.peer }} does not accept our login, so it is sent nothing."
          runbook: docs/metrics.md#insteploginrefused

      # Some reconciliations, such as the first, are due "now" at every scrape, so `for` measures the delay.
      # The 300 s allow for a Prometheus whose clock is behind.
      - alert: InstepReconciliationOverdue
        expr: 0 < instep_reconcile_due_timestamp_seconds{job="instep"} < time() + 300
        for: 6h
        labels: { severity: warning }
        annotations:
          summary: "A reconciliation with {{ $labels.peer }} has been due for 6 hours."
          runbook: docs/metrics.md#instepreconciliationoverdue

      - alert: InstepFillingHeldBack
        expr: instep_filling_held_back{job="instep"} == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Home has max_aged_manifests old manifests, and gets no more."
          runbook: docs/metrics.md#instepfillingheldback

      - alert: InstepBacklogAgeing
        expr: instep_backlog_age_seconds{job="instep"} > 6 * 3600
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "An offer has waited over 6 hours for {{ $labels.peer }}."
          runbook: docs/metrics.md#instepbacklogageing

      # What the operator has chosen, `by_policy` and `partial`, raises no alert.
      - alert: InstepIncomplete
        expr: instep_completeness{job="instep", verdict=~"incomplete|no_capability"} == 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "Home is not complete against {{ $labels.peer }}."
          runbook: docs/metrics.md#instepincomplete

      - alert: InstepActorRestarting
        expr: increase(instep_actor_restarts_total{job="instep"}[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.actor }} actor has restarted in the last hour."
          runbook: docs/metrics.md#instepactorrestarting

      - alert: InstepStoreUnwritable
        expr: instep_store_writable{job="instep"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The store cannot be written, so all work waits."
          runbook: docs/metrics.md#instepstoreunwritable

      - alert: InstepStoreDamaged
        expr: instep_store_damaged_copies{job="instep"} > 0
        labels: { severity: warning }
        annotations:
          summary: "A damaged store was moved aside."
          runbook: docs/metrics.md#instepstoredamaged

      - alert: InstepReloadFailed
        expr: instep_config_last_reload_successful{job="instep"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The configuration has a mistake, and the next start will fail."
          runbook: docs/metrics.md#instepreloadfailed
