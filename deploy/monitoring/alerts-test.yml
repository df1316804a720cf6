# promtool test rules deploy/monitoring/alerts-test.yml
# In each case, the series named "well" comes close to the alert and must not raise it.
rule_files: [alerts.yml]
tests:
  - name: a service that stays away, and one that restarts
    interval: 1m
    input_series:
      - {series: 'up{job="svp", instance="ill"}', values: 1 0x20}
      - {series: 'up{job="svp", instance="well"}', values: 1x18 0 0}
    promql_expr_test:
      - &firing
        expr: ALERTS{alertstate="firing"}
        eval_time: 20m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="SvpMissing", alertstate="firing", job="svp", instance="ill", severity="critical"}'}

  - name: a service that is not scraped at all
    interval: 1m
    promql_expr_test:
      - <<: *firing
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="SvpMissing", alertstate="firing", job="svp", severity="critical"}'}

  - name: a camera that is down raises one alert, not three
    interval: 1m
    input_series:
      - &scraped {series: 'up{job="svp"}', values: 1x20}
      - {series: 'svp_camera_up{camera="ill"}', values: 1 0x20}
      - {series: 'svp_frames_total{camera="ill"}', values: 900x20}
      - {series: 'svp_unchanged_frames{camera="ill"}', values: 900x20}
      - {series: 'svp_camera_up{camera="well"}', values: 1x18 0 0}
    promql_expr_test:
      - <<: *firing
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="SvpCameraDown", alertstate="firing", camera="ill", severity="warning"}'}

  - name: results stop
    interval: 30s
    input_series:
      - {series: 'up{job="svp"}', values: 1x40}
      - {series: 'svp_camera_up{camera="ill"}', values: 1x40}
      - {series: 'svp_frames_total{camera="ill"}', values: 0+300x10 3000x30}
      - {series: 'svp_camera_up{camera="well"}', values: 1x40}
      - {series: 'svp_frames_total{camera="well"}', values: 0+1x40}
    promql_expr_test:
      - <<: *firing
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="SvpResultsStopped", alertstate="firing", camera="ill", severity="critical"}'}

  - name: a frozen picture, and a still scene that each key frame changes
    interval: 1m
    input_series:
      - *scraped
      - {series: 'svp_camera_up{camera="ill"}', values: 1x20}
      - {series: 'svp_unchanged_frames{camera="ill"}', values: 0+600x20}
      - {series: 'svp_camera_up{camera="well"}', values: 1x20}
      - {series: 'svp_unchanged_frames{camera="well"}', values: 250x20}
    promql_expr_test:
      - <<: *firing
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="SvpPictureFrozen", alertstate="firing", camera="ill", severity="warning"}'}

  - name: one frame in ten is slow, or one in a hundred
    interval: 1m
    input_series:
      - *scraped
      - {series: 'svp_frame_latency_seconds_bucket{camera="ill", le="0.25"}', values: 0+90x20}
      - {series: 'svp_frame_latency_seconds_bucket{camera="ill", le="0.5"}', values: 0+100x20}
      - {series: 'svp_frame_latency_seconds_bucket{camera="ill", le="+Inf"}', values: 0+100x20}
      - {series: 'svp_frame_latency_seconds_bucket{camera="well", le="0.25"}', values: 0+99x20}
      - {series: 'svp_frame_latency_seconds_bucket{camera="well", le="0.5"}', values: 0+100x20}
      - {series: 'svp_frame_latency_seconds_bucket{camera="well", le="+Inf"}', values: 0+100x20}
    alert_rule_test:
      - alertname: SvpLatencyHigh
        eval_time: 20m
        exp_alerts:
          - exp_labels: {camera: ill, severity: warning}
            exp_annotations:
              summary: ill has a p95 latency of 375ms.
              action: Lower max_fps or detector_size, or add cores.

  - name: lasting lag, and one hiccup
    interval: 1m
    input_series:
      - *scraped
      - {series: 'svp_stream_lag_seconds{camera="ill"}', values: 1.5x20}
      - {series: 'svp_stream_lag_seconds{camera="well"}', values: 0x17 3 0 0}
    promql_expr_test:
      - <<: *firing
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="SvpStreamLagging", alertstate="firing", camera="ill", severity="warning"}'}

  - name: drops add up over their reasons, and max_fps neither swells nor hides them
    interval: 1m
    input_series:
      - *scraped
      - {series: 'svp_frames_total{camera="ill"}', values: 0+84x20}
      - {series: 'svp_frames_skipped_total{camera="ill"}', values: 0+0x20}
      - {series: 'svp_frames_dropped_total{camera="ill", reason="busy"}', values: 0+8x20}
      - {series: 'svp_frames_dropped_total{camera="ill", reason="lag"}', values: 0+8x20}
      - {series: 'svp_frames_total{camera="well"}', values: 0+92x20}
      - {series: 'svp_frames_skipped_total{camera="well"}', values: 0+0x20}
      - {series: 'svp_frames_dropped_total{camera="well", reason="busy"}', values: 0+8x20}
      - {series: 'svp_frames_dropped_total{camera="well", reason="lag"}', values: 0+0x20}
      - {series: 'svp_frames_total{camera="limited"}', values: 0+20x20}
      - {series: 'svp_frames_skipped_total{camera="limited"}', values: 0+225x20}
      - {series: 'svp_frames_dropped_total{camera="limited", reason="busy"}', values: 0+0x20}
      - {series: 'svp_frames_dropped_total{camera="limited", reason="lag"}', values: 0+5x20}
      - {series: 'svp_frames_total{camera="starved"}', values: 0+15x20}
      - {series: 'svp_frames_skipped_total{camera="starved"}', values: 0+230x20}
      - {series: 'svp_frames_dropped_total{camera="starved", reason="busy"}', values: 0+5x20}
      - {series: 'svp_frames_dropped_total{camera="starved", reason="lag"}', values: 0+0x20}
    promql_expr_test:
      - <<: *firing
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="SvpFramesDropped", alertstate="firing", camera="ill", severity="warning"}'}
          - {value: 1, labels: 'ALERTS{alertname="SvpFramesDropped", alertstate="firing", camera="starved", severity="warning"}'}

  - name: a write that failed just now, and one long ago
    interval: 1m
    input_series:
      - *scraped
      - {series: 'svp_write_failures_total{instance="ill"}', values: 0x18 1 1}
      - {series: 'svp_write_failures_total{instance="well"}', values: 0 1x20}
    promql_expr_test:
      - <<: *firing
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="SvpWritesFailing", alertstate="firing", instance="ill", severity="critical"}'}

  - name: rollbacks count, and rejected candidates do not
    interval: 1m
    input_series:
      - *scraped
      - {series: 'svp_adapt_updates_total{camera="ill", outcome="rolled_back"}', values: 0x5 1 2 3x13}
      - {series: 'svp_adapt_updates_total{camera="well", outcome="rolled_back"}', values: 0x5 1 2x14}
      - {series: 'svp_adapt_updates_total{camera="well", outcome="rejected"}', values: 0+5x20}
    promql_expr_test:
      - <<: *firing
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="SvpRepeatedRollbacks", alertstate="firing", camera="ill", outcome="rolled_back", severity="warning"}'}

  - name: a worker that keeps ending, and one that ended once
    interval: 1m
    input_series:
      - *scraped
      - {series: 'svp_process_restarts_total{process="ill"}', values: 0x5 1 2 3x13}
      - {series: 'svp_process_restarts_total{process="well"}', values: 0x5 1x15}
    promql_expr_test:
      - <<: *firing
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="SvpProcessRestarting", alertstate="firing", process="ill", severity="warning"}'}
