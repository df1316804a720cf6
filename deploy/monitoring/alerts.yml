groups:
  - name: svp-stream
    rules:
      - alert: SvpMissing
        expr: up{job="svp"} == 0 or absent(up{job="svp"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot scrape svp-stream.
          action: Read the service's log. If it runs, check the metrics token and access.hosts.

      - alert: SvpCameraDown
        expr: svp_camera_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.camera }} delivers no frames."
          action: The console and the log give the cause. Check the camera's power, network and password.

      - alert: SvpResultsStopped
        expr: rate(svp_frames_total[2m]) == 0 and svp_camera_up == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.camera }} is up but gets no results."
          action: Read the log for a stuck worker, and restart the service.

      - alert: SvpPictureFrozen
        expr: svp_unchanged_frames > 600 and svp_camera_up == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.camera }} repeats one picture."
          action: Look at it in the console, and restart the camera or its recorder.

      - alert: SvpLatencyHigh
        expr: histogram_quantile(0.95, rate(svp_frame_latency_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.camera }} has a p95 latency of {{ $value | humanizeDuration }}."
          action: Lower max_fps or detector_size, or add cores.

      - alert: SvpStreamLagging
        expr: avg_over_time(svp_stream_lag_seconds[5m]) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.camera }} is read {{ $value | humanizeDuration }} late."
          action: Decoding or the network is too slow. Use the camera's substream, or lower its frame rate.

      - alert: SvpFramesDropped
        # A busy frame is one of those that max_fps lets through. The others are lost before it.
        expr: |
          sum without (reason) (rate(svp_frames_dropped_total{reason!="busy"}[5m]))
            / (sum without (reason) (rate(svp_frames_dropped_total[5m])) + rate(svp_frames_total[5m]) + rate(svp_frames_skipped_total[5m]))
          + sum without (reason) (rate(svp_frames_dropped_total{reason="busy"}[5m]))
            / clamp_min(sum without (reason) (rate(svp_frames_dropped_total{reason="busy"}[5m])) + rate(svp_frames_total[5m]), 1e-9)
          > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.camera }} loses {{ $value | humanizePercentage }} of its frames."
          action: By reason. For busy, set max_fps or add cores; for lag, use the substream; for corrupt, check the network; for restart, read the log.

      - alert: SvpWritesFailing
        expr: increase(svp_write_failures_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: svp-stream cannot write to its disk.
          action: The log names the file. Free some space or mend its permissions, and lower retention.

      - alert: SvpRepeatedRollbacks
        expr: increase(svp_adapt_updates_total{outcome="rolled_back"}[6h]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.camera }} keeps having its tuned head rolled back."
          action: Freeze the camera's adaptation in the console, and check whether its view has changed.

      - alert: SvpProcessRestarting
        expr: increase(svp_process_restarts_total[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.process }} keeps being started again."
          action: The log says how it ended. Status -9 is usually a lack of memory.
