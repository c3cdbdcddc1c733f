# For `promtool test rules`. Each case lists all the alerts that fire, so it also shows that the others do not.
rule_files: [../../deploy/alerts.yml]
evaluation_interval: 1m
tests:
  - name: a healthy farm, with one restart, one good reload, rare faults and a pause in the beam
    interval: 30s
    input_series:
      - &a_ready {series: 'pixeltrack_ready{job="pixeltrack",instance="a"}', values: 1x60}
      - {series: 'pixeltrack_ready{job="pixeltrack",instance="b"}', values: 1x9 0 0 1x48}
      - {series: 'up{job="pixeltrack",instance="b"}', values: 1x10 0 1x48}
      - {series: 'process_start_time_seconds{job="pixeltrack",instance="b"}', values: 0x11 350x48}
      - {series: 'pixeltrack_events_total{job="pixeltrack",instance="a",status="ok"}', values: 0+3000x40 120000x19}
      - {series: 'pixeltrack_events_total{job="pixeltrack",instance="a",status="failed"}', values: 7x60}
      - {series: 'pixeltrack_events_in_flight{job="pixeltrack",instance="a"}', values: 8x40 0x19}
      - {series: 'pixeltrack_faults_total{job="pixeltrack",instance="a",fed="1200"}', values: 0+30x40 1200x19}
      - {series: 'pixeltrack_reloads_total{job="pixeltrack",instance="a",outcome="ok"}', values: 0x9 1x50}
      - {series: 'pixeltrack_saved_events_total{job="pixeltrack",instance="a",outcome="saved"}', values: 0+1x60}
      - {series: 'pixeltrack_refused_calls_total{job="pixeltrack",instance="b",reason="draining"}', values: 0+1x60}
      - {series: 'pixeltrack_conditions_info{job="pixeltrack",instance="a",name="x",hash="1"}', values: 1x60}
      - {series: 'pixeltrack_conditions_info{job="pixeltrack",instance="b",name="x",hash="1"}', values: 1x60}
      - {series: 'pixeltrack_queue_wait_seconds_bucket{job="pixeltrack",le="0.1"}', values: 0+995x60}
      - {series: 'pixeltrack_queue_wait_seconds_bucket{job="pixeltrack",le="1"}', values: 0+1000x60}
      - {series: 'pixeltrack_queue_wait_seconds_bucket{job="pixeltrack",le="+Inf"}', values: 0+1000x60}
    promql_expr_test:
      - expr: &fired group by (alertname, instance, fed, hash) (last_over_time(ALERTS{alertstate="firing"}[1d]))
        eval_time: 30m
        exp_samples: []

  - name: nothing is scraped at all
    promql_expr_test:
      - {expr: *fired, eval_time: 2m, exp_samples: [{labels: '{alertname="PixeltrackNoServerReady"}', value: 1}]}

  - name: one server is gone, and the other never becomes ready
    interval: 30s
    input_series:
      - {series: 'up{job="pixeltrack",instance="a"}', values: 0x20}
      - {series: 'up{job="another",instance="c"}', values: 0x20}
      - {series: 'pixeltrack_ready{job="pixeltrack",instance="b"}', values: 0x20}
    promql_expr_test:
      - expr: *fired
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="PixeltrackNoServerReady"}', value: 1}
          - {labels: '{alertname="PixeltrackServerDown",instance="a"}', value: 1}
          - {labels: '{alertname="PixeltrackServerNotReady",instance="b"}', value: 1}

  - name: an odd event crashes a server again and again
    interval: 30s
    input_series:
      - *a_ready
      - {series: 'process_start_time_seconds{job="pixeltrack",instance="a"}', values: 0x4 140x4 290x4}
    alert_rule_test:
      - {alertname: PixeltrackServerRestarting, eval_time: 4m, exp_alerts: []}
      - alertname: PixeltrackServerRestarting
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: pixeltrack, instance: a, severity: warning}
            exp_annotations: {summary: a has restarted 2 times in 30 minutes.}

  - name: one server among good ones is ready, fails every event, and has a full disk
    interval: 30s
    input_series:
      - *a_ready
      - {series: 'pixeltrack_events_total{job="pixeltrack",instance="a",status="ok"}', values: 500x20}
      - {series: 'pixeltrack_events_total{job="pixeltrack",instance="a",status="failed"}', values: 0+100x20}
      - {series: 'pixeltrack_events_total{job="pixeltrack",instance="b",status="ok"}', values: 0+9000x20}
      - {series: 'pixeltrack_saved_events_total{job="pixeltrack",instance="a",outcome="dropped"}', values: 0+100x20}
    promql_expr_test:
      - expr: *fired
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="PixeltrackReadyButFailing",instance="a"}', value: 1}
          - {labels: '{alertname="PixeltrackEventsFailed",instance="a"}', value: 1}
          - {labels: '{alertname="PixeltrackFailedEventsNotSaved",instance="a"}', value: 1}

  - name: a server hangs
    interval: 30s
    input_series:
      - *a_ready
      - {series: 'pixeltrack_events_total{job="pixeltrack",instance="a",status="ok"}', values: 0+3000x4 12000x10}
      - {series: 'pixeltrack_events_in_flight{job="pixeltrack",instance="a"}', values: 8x15}
    promql_expr_test:
      - expr: *fired
        eval_time: 5m
        exp_samples: [{labels: '{alertname="PixeltrackServerStalled",instance="a"}', value: 1}]

  - name: a single event of each kind gets no result, among millions
    interval: 30s
    input_series:
      - *a_ready
      - {series: 'pixeltrack_events_total{job="pixeltrack",instance="a",status="ok"}', values: 0+3000000x10}
      - {series: 'pixeltrack_events_total{job="pixeltrack",instance="a",status="too_busy"}', values: 0x4 1x5}
      - {series: 'pixeltrack_events_total{job="pixeltrack",instance="a",status="invalid"}', values: 0x4 1x5}
      - {series: 'pixeltrack_events_total{job="pixeltrack",instance="a",status="expired"}', values: 0x4 1x5}
      - {series: 'pixeltrack_events_total{job="pixeltrack",instance="a",status="no_conditions"}', values: 0x4 1x5}
    promql_expr_test:
      - expr: *fired
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="PixeltrackEventsTooBusy"}', value: 1}
          - {labels: '{alertname="PixeltrackEventsInvalid"}', value: 1}
          - {labels: '{alertname="PixeltrackEventsExpired"}', value: 1}
          - {labels: '{alertname="PixeltrackNoConditions"}', value: 1}

  - name: a single event is slow
    interval: 30s
    input_series:
      - *a_ready
      - {series: 'pixeltrack_slow_events_total{job="pixeltrack",instance="a"}', values: 0x4 1x5}
    promql_expr_test:
      - {expr: *fired, eval_time: 3m, exp_samples: [{labels: '{alertname="PixeltrackEventsSlow"}', value: 1}]}

  - name: a single call passes its deadline
    interval: 30s
    input_series:
      - *a_ready
      - {series: 'pixeltrack_cancelled_events_total{job="pixeltrack",instance="a"}', values: 0x4 1x5}
    promql_expr_test:
      - {expr: *fired, eval_time: 3m, exp_samples: [{labels: '{alertname="PixeltrackEventsCancelled"}', value: 1}]}

  - name: one certificate has six days left, one has eight, and a server has none
    interval: 30s
    input_series:
      - *a_ready
      - {series: 'pixeltrack_certificate_remaining_seconds{job="pixeltrack",instance="a"}', values: 518400-30x9}
      - {series: 'pixeltrack_certificate_remaining_seconds{job="pixeltrack",instance="b"}', values: 691200-30x9}
      - {series: 'pixeltrack_certificate_remaining_seconds{job="pixeltrack",instance="c"}', values: Inf Inf Inf}
    promql_expr_test:
      - expr: *fired
        eval_time: 3m
        exp_samples: [{labels: '{alertname="PixeltrackCertificateExpiring",instance="a"}', value: 1}]

  - name: overload
    interval: 30s
    input_series:
      - *a_ready
      - {series: 'pixeltrack_queue_wait_seconds_bucket{job="pixeltrack",le="0.1"}', values: 0+950x20}
      - {series: 'pixeltrack_queue_wait_seconds_bucket{job="pixeltrack",le="1"}', values: 0+1000x20}
      - {series: 'pixeltrack_queue_wait_seconds_bucket{job="pixeltrack",le="+Inf"}', values: 0+1000x20}
      - {series: 'pixeltrack_refused_calls_total{job="pixeltrack",instance="a",reason="full"}', values: 0+5x20}
    promql_expr_test:
      - expr: *fired
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="PixeltrackQueueSlow"}', value: 1}
          - {labels: '{alertname="PixeltrackCallsRefused"}', value: 1}

  - name: a client has the wrong token, and a FED is broken
    interval: 30s
    input_series:
      - *a_ready
      - {series: 'pixeltrack_refused_calls_total{job="pixeltrack",reason="unauthenticated"}', values: 0+1x30}
      - {series: 'pixeltrack_events_total{job="pixeltrack",instance="a",status="ok"}', values: 0+3000x30}
      - {series: 'pixeltrack_faults_total{job="pixeltrack",instance="a",fed="1200"}', values: 0+3x30}
      - {series: 'pixeltrack_faults_total{job="pixeltrack",instance="a",fed="1201"}', values: 0+3000x30}
    promql_expr_test:
      - expr: *fired
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="PixeltrackCallsUnauthenticated"}', value: 1}
          - {labels: '{alertname="PixeltrackFedFaulty",fed="1201"}', value: 1}

  - name: one FED is missing, one sends empty frames, one has a disabled link, and one misses an event in a thousand
    interval: 30s
    input_series:
      - *a_ready
      - &a_works {series: 'pixeltrack_events_total{job="pixeltrack",instance="a",status="ok"}', values: 0+3000x30}
      - {series: 'pixeltrack_fed_words_total{job="pixeltrack",instance="a",fed="1200"}', values: 0x30}
      - {series: 'pixeltrack_fed_silent_events_total{job="pixeltrack",instance="a",fed="1200"}', values: 0+3000x30}
      - {series: 'pixeltrack_fed_words_total{job="pixeltrack",instance="a",fed="1201"}', values: 0x30}
      - {series: 'pixeltrack_fed_words_total{job="pixeltrack",instance="a",fed="1202"}', values: 0+2e6x30}
      - {series: 'pixeltrack_fed_disabled_links_total{job="pixeltrack",instance="a",fed="1202"}', values: 0+3000x30}
      - {series: 'pixeltrack_fed_words_total{job="pixeltrack",instance="a",fed="1203"}', values: 0+2e6x30}
      - {series: 'pixeltrack_fed_silent_events_total{job="pixeltrack",instance="a",fed="1203"}', values: 0+3x30}
      - {series: 'pixeltrack_fed_words_total{job="pixeltrack",instance="a",fed="1204"}', values: 0+2e6x30}
      - {series: 'pixeltrack_fed_words_total{job="cosmics",instance="c",fed="1205"}', values: 0x30}
      - {series: 'pixeltrack_fed_words_total{job="cosmics",instance="c",fed="1206"}', values: 0+100x30}
    promql_expr_test:
      - expr: *fired
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="PixeltrackFedSilent",fed="1200"}', value: 1}
          - {labels: '{alertname="PixeltrackFedEmpty",fed="1201"}', value: 1}

  - name: the beam has moved in x and z; an idle server has an old fit in y, and another a poor one
    interval: 30s
    input_series:
      - *a_ready
      - &a_finds_tracks {series: 'pixeltrack_tracks_total{job="pixeltrack",instance="a"}', values: 0+9000x30}
      - {series: 'pixeltrack_beam_spot_offset_cm{job="pixeltrack",instance="a",axis="x"}', values: -0.02x30}
      - {series: 'pixeltrack_beam_spot_error_cm{job="pixeltrack",instance="a",axis="x"}', values: 0.0001x30}
      - {series: 'pixeltrack_beam_spot_offset_cm{job="pixeltrack",instance="a",axis="y"}', values: 0.02x30}
      - {series: 'pixeltrack_beam_spot_error_cm{job="pixeltrack",instance="a",axis="y"}', values: 0.01x30}
      - {series: 'pixeltrack_beam_spot_offset_cm{job="pixeltrack",instance="a",axis="z"}', values: 4x30}
      - {series: 'pixeltrack_beam_spot_error_cm{job="pixeltrack",instance="a",axis="z"}', values: 0.1x30}
      - {series: 'pixeltrack_tracks_total{job="pixeltrack",instance="b"}', values: 9000x30}
      - {series: 'pixeltrack_beam_spot_offset_cm{job="pixeltrack",instance="b",axis="y"}', values: 0.1x30}
      - {series: 'pixeltrack_beam_spot_error_cm{job="pixeltrack",instance="b",axis="y"}', values: 0.0001x30}
    alert_rule_test:
      - alertname: PixeltrackBeamMoved
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: pixeltrack, axis: x, severity: warning}
            exp_annotations: {summary: "The beam is 0.0200 cm from the beam spot in use, in x."}
          - exp_labels: {job: pixeltrack, axis: z, severity: warning}
            exp_annotations: {summary: "The beam is 4.0000 cm from the beam spot in use, in z."}

  - name: events are busy, but the beam spot cannot be fitted
    interval: 30s
    input_series:
      - *a_ready
      - *a_works
      - *a_finds_tracks
      - {series: 'pixeltrack_hits_total{job="pixeltrack",instance="a"}', values: 0+45e6x30}
      - {series: 'pixeltrack_beam_spot_tracks{job="pixeltrack",instance="a"}', values: 9000x10 0x19}
    promql_expr_test:
      - {expr: *fired, eval_time: 5m, exp_samples: []}
      - {expr: *fired, eval_time: 9m, exp_samples: [{labels: '{alertname="PixeltrackBeamLost"}', value: 1}]}

  - name: one server refuses a set that the other takes
    interval: 30s
    input_series:
      - *a_ready
      - {series: 'pixeltrack_ready{job="pixeltrack",instance="b"}', values: 1x30}
      - {series: 'pixeltrack_reloads_total{job="pixeltrack",instance="b",outcome="refused"}', values: 0 1x29}
      - {series: 'pixeltrack_conditions_info{job="pixeltrack",instance="a",name="x",hash="1"}', values: 1x30}
      - {series: 'pixeltrack_conditions_info{job="pixeltrack",instance="b",name="x",hash="1"}', values: 1x30}
      - {series: 'pixeltrack_conditions_info{job="pixeltrack",instance="a",name="y",hash="2"}', values: _ 1x29}
    promql_expr_test:
      - expr: *fired
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="PixeltrackReloadRefused",instance="b"}', value: 1}
          - {labels: '{alertname="PixeltrackConditionsDiffer",hash="2"}', value: 1}

  - name: one server has moved a set's boundary and changed a preset; a third is of release 0.1, and says neither
    interval: 30s
    input_series:
      - *a_ready
      - {series: 'pixeltrack_ready{job="pixeltrack",instance="b"}', values: 1x30}
      - {series: 'pixeltrack_ready{job="pixeltrack",instance="c"}', values: 1x30}
      - {series: 'pixeltrack_conditions_coverage_info{job="pixeltrack",instance="a",hash="1",covers="run 7"}', values: 1x30}
      - {series: 'pixeltrack_conditions_coverage_info{job="pixeltrack",instance="b",hash="1",covers="run 8"}', values: 1x30}
      - {series: 'pixeltrack_conditions_coverage_info{job="pixeltrack",instance="a",hash="2",covers="run 9"}', values: 1x30}
      - {series: 'pixeltrack_conditions_coverage_info{job="pixeltrack",instance="b",hash="2",covers="run 9"}', values: 1x30}
      - {series: 'pixeltrack_preset_info{job="pixeltrack",instance="a",name="p",hash="3"}', values: 1x30}
      - {series: 'pixeltrack_preset_info{job="pixeltrack",instance="b",name="p",hash="4"}', values: 1x30}
      - {series: 'pixeltrack_preset_info{job="pixeltrack",instance="a",name="q",hash="5"}', values: 1x30}
      - {series: 'pixeltrack_preset_info{job="pixeltrack",instance="b",name="q",hash="5"}', values: 1x30}
    promql_expr_test:
      - expr: *fired
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="PixeltrackConditionsDiffer",hash="1"}', value: 1}
          - {labels: '{alertname="PixeltrackPresetsDiffer",hash="3"}', value: 1}
          - {labels: '{alertname="PixeltrackPresetsDiffer",hash="4"}', value: 1}

  - name: one server leaks, and the other has a burst of large events
    interval: 5m
    input_series:
      - {series: 'pixeltrack_ready{job="pixeltrack",instance="a"}', values: 1x84}
      - {series: 'process_resident_memory_bytes{job="pixeltrack",instance="a"}', values: 1e9+5e7x84}
      - {series: 'process_resident_memory_bytes{job="pixeltrack",instance="b"}', values: 1e9x79 6e9x4}
    promql_expr_test:
      - expr: *fired
        eval_time: 7h
        exp_samples: [{labels: '{alertname="PixeltrackMemoryGrowing",instance="a"}', value: 1}]
