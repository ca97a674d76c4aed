# Prometheus rules, for a job named `trundle` that scrapes each node's /metrics.
groups:
  - name: trundle
    rules:
      - alert: NodeUnreachable
        expr: up{job="trundle"} == 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} does not answer" }
      - alert: NodeFailing
        expr: trundle_health == 2
        for: 30s
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} cannot control its robot; see its /health" }
      - alert: NodeDegraded
        expr: trundle_check == 1
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.check }} is degraded on {{ $labels.instance }}" }
      - alert: ActorRestarted
        expr: increase(trundle_actor_restarts_total[15m]) > 0
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.actor }} panicked on {{ $labels.instance }}" }
      - alert: TelemetryLost
        expr: increase(trundle_outbox_dropped_total[15m]) > 0
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} gave up messages: {{ $labels.cause }}" }
      - alert: BacklogGrowing
        expr: deriv(trundle_backlog[10m]) > 0
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} makes more than it can deliver" }
      - alert: BoardNoisy
        expr: rate(trundle_board_bad_frames_total[5m]) > 0.01 * rate(trundle_board_frames_total[5m])
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Over 1% of the frames on {{ $labels.instance }} are bad; check the cable" }
