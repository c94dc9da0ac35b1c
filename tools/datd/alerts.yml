# Prometheus rules for the metrics of datd.
groups:
  - name: redat
    rules:
      - alert: RedatProcessStopped
        expr: redat_stopped_processes > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} DAT processes on {{ $labels.instance }} are stopped; run datctl why"
      - alert: RedatEndpointsStalled
        # On verbs, a request posted without a completion counts as waiting until a later one completes.
        expr: redat_stalled_endpoints{wait!="completion"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} endpoints on {{ $labels.instance }} are stalled ({{ $labels.wait }}); run datctl why"
      - alert: RedatConnectionsFailing
        expr: increase(redat_connection_failures_total{cause=~"broken|timed_out|unreachable"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Connections on {{ $labels.instance }} fail ({{ $labels.cause }}); run datctl closed --failed"
      - alert: RedatRetransmitting
        # With packets of 1,448 bytes, this is 1% of them. Larger packets need more loss to reach it.
        expr: >
          rate(redat_retransmissions_total{transport="tcp"}[5m]) > 1 and
          rate(redat_retransmissions_total[5m]) * 144800 > rate(redat_transmit_bytes_total[5m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "TCP on {{ $labels.instance }} sends {{ $value | humanize }} packets a second again; run datctl why"
      - alert: RedatStateUnreadable
        expr: redat_state_warnings > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "datd on {{ $labels.instance }} cannot read some processes; run datctl processes"
