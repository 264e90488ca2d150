# Prometheus rules, for a scrape job named forebay.
groups:
  - name: forebay
    rules:
      - alert: ForebayDown
        expr: up{job="forebay"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The server or its main database does not answer. /healthz says which.
      - alert: ForebayWorkerDown
        expr: forebay_worker_alive == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker holds the supervisor lock, so no job starts.
      - alert: ForebayWorkerSilent
        expr: time() - forebay_worker_last_heartbeat_timestamp_seconds > 120 and forebay_worker_alive == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The worker holds its lock but has stopped reporting. Restart it.
      - alert: ForebayProjectDatabaseDown
        expr: forebay_project_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The database of project {{ $labels.project }} cannot be used. The worker's log says why.
      - alert: ForebayCleanupBlocked
        expr: forebay_blocked_cleanups == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A clean-up holds up project {{ $labels.project }}. `forebay doctor` names what to remove.
      - alert: ForebayQueueSlow
        expr: forebay_oldest_queued_age_seconds > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A job of project {{ $labels.project }} has waited for over 15 minutes.
      - alert: ForebayJobsInterrupted
        expr: delta(forebay_jobs{status="interrupted"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Jobs of project {{ $labels.project }} were interrupted. They are never run again unasked.
      - alert: ForebayLeftPaused
        expr: forebay_admission_paused == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: New jobs have been refused for an hour. `forebay admin resume` admits them.
