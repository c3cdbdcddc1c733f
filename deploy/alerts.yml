# Alert rules for servers that are scraped as the job `pixeltrack`. docs/operations.md says what to do about each.
groups:
  - name: pixeltrack-servers
    rules:
      - alert: PixeltrackNoServerReady
        expr: absent(pixeltrack_ready{job="pixeltrack"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "No server is ready."}

      - alert: PixeltrackServerDown
        expr: up{job="pixeltrack"} == 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} does not answer scrapes."}

      - alert: PixeltrackServerNotReady
        expr: pixeltrack_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} runs, but is not ready."}

      - alert: PixeltrackServerRestarting
        expr: changes(process_start_time_seconds{job="pixeltrack"}[30m]) >= 2
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} has restarted {{ $value }} times in 30 minutes."}

      - alert: PixeltrackReadyButFailing
        expr: |
          sum by (job, instance) (rate(pixeltrack_events_total{status!="ok"}[1m]))
            / sum by (job, instance) (rate(pixeltrack_events_total[1m])) > 0.5
          and on (job, instance) pixeltrack_ready == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} is ready, but most of its events get no result."}

      - alert: PixeltrackServerStalled
        expr: |
          min_over_time(pixeltrack_events_in_flight[1m]) > 0
          and on (job, instance) sum by (job, instance) (rate(pixeltrack_events_total[1m])) == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} holds events and answers none."}

      # This compares the least memory of the last hour with the most of an earlier hour, so that a burst of large
      # events does not count.
      - alert: PixeltrackMemoryGrowing
        expr: |
          min_over_time(process_resident_memory_bytes{job="pixeltrack"}[1h])
            - max_over_time(process_resident_memory_bytes{job="pixeltrack"}[1h] offset 6h) > 2^31
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} has grown by over 2 GiB in six hours."}

      - alert: PixeltrackCertificateExpiring
        expr: pixeltrack_certificate_remaining_seconds < 7 * 86400
        labels: {severity: warning}
        annotations: {summary: "The certificate of {{ $labels.instance }} expires within a week, or has expired."}

  # A trigger cannot ask for an event again, so one event without a result is enough.
  - name: pixeltrack-events
    rules:
      - alert: PixeltrackEventsFailed
        expr: sum by (job, instance) (increase(pixeltrack_events_total{status="failed"}[5m])) > 0
        labels: {severity: warning}
        annotations: {summary: "Events have failed on {{ $labels.instance }}."}

      - alert: PixeltrackEventsTooBusy
        expr: sum by (job) (increase(pixeltrack_events_total{status="too_busy"}[5m])) > 0
        labels: {severity: warning}
        annotations: {summary: "Events are over the limits, and get no result."}

      - alert: PixeltrackEventsInvalid
        expr: sum by (job) (increase(pixeltrack_events_total{status="invalid"}[5m])) > 0
        labels: {severity: warning}
        annotations: {summary: "Clients send invalid requests."}

      - alert: PixeltrackEventsExpired
        expr: sum by (job) (increase(pixeltrack_events_total{status="expired"}[5m])) > 0
        labels: {severity: warning}
        annotations: {summary: "Time budgets run out before events have their results."}

      - alert: PixeltrackEventsCancelled
        expr: sum by (job) (increase(pixeltrack_cancelled_events_total[5m])) > 0
        labels: {severity: warning}
        annotations: {summary: "Calls pass their deadlines, or are cancelled, before events have their results."}

      - alert: PixeltrackEventsSlow
        expr: sum by (job) (increase(pixeltrack_slow_events_total[5m])) > 0
        labels: {severity: warning}
        annotations: {summary: "Some events keep a worker for a long time."}

      - alert: PixeltrackFailedEventsNotSaved
        expr: increase(pixeltrack_saved_events_total{outcome="dropped"}[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot save the events that fail."}

  # docs/monitoring.md describes these metrics. A disabled link is no fault, and fires nothing.
  - name: pixeltrack-detector
    rules:
      - alert: PixeltrackFedSilent
        expr: |
          sum by (job, fed) (rate(pixeltrack_fed_silent_events_total[2m]))
            / on (job) group_left sum by (job) (rate(pixeltrack_events_total{status="ok"}[2m])) > 0.01
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "FED {{ $labels.fed }} is missing from {{ $value | humanizePercentage }} of the events."}

      # The median FED shows that there were collisions enough for every FED to have words.
      - alert: PixeltrackFedEmpty
        expr: |
          sum by (job, fed) (increase(pixeltrack_fed_words_total[2m])) == 0
          and on (job) quantile by (job) (0.5, sum by (job, fed) (increase(pixeltrack_fed_words_total[2m]))) > 10000
          unless sum by (job, fed) (increase(pixeltrack_fed_silent_events_total[2m])) > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "FED {{ $labels.fed }} gives no words, while the others do."}

      # A server keeps its last fit while it gets no events, so only those that work count.
      - alert: PixeltrackBeamMoved
        expr: |
          abs(avg by (job, axis) (
            pixeltrack_beam_spot_offset_cm{axis=~"x|y"} and pixeltrack_beam_spot_error_cm < 0.002
            and on (job, instance) rate(pixeltrack_tracks_total[2m]) > 0
          )) > 0.01
          or abs(avg by (job, axis) (
            pixeltrack_beam_spot_offset_cm{axis="z"} and pixeltrack_beam_spot_error_cm < 0.5
            and on (job, instance) rate(pixeltrack_tracks_total[2m]) > 0
          )) > 3
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: 'The beam is {{ $value | printf "%.4f" }} cm from the beam spot in use, in {{ $labels.axis }}.'

      # With a beam spot that is over a centimetre off, most tracks are fakes, and nothing can be fitted.
      - alert: PixeltrackBeamLost
        expr: |
          max by (job) (pixeltrack_beam_spot_tracks and rate(pixeltrack_tracks_total[2m]) > 0) == 0
          and sum by (job) (rate(pixeltrack_hits_total[2m]))
            / sum by (job) (rate(pixeltrack_events_total{status="ok"}[2m])) > 5000
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Events are busy, but too few tracks come from the beam spot in use to fit the beam."}

      - alert: PixeltrackFedFaulty
        expr: |
          sum by (job, fed) (rate(pixeltrack_faults_total[5m]))
            / on (job) group_left sum by (job) (rate(pixeltrack_events_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "FED {{ $labels.fed }} has over one fault in ten events."}

  - name: pixeltrack-load
    rules:
      - alert: PixeltrackQueueSlow
        expr: histogram_quantile(0.99, sum by (job, le) (rate(pixeltrack_queue_wait_seconds_bucket[2m]))) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "One event in a hundred waits over 100 ms in a queue."}

      - alert: PixeltrackCallsRefused
        expr: sum by (job) (rate(pixeltrack_refused_calls_total{reason="full"}[1m])) > 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "Servers are full, and refuse calls."}

      - alert: PixeltrackCallsUnauthenticated
        expr: sum by (job) (rate(pixeltrack_refused_calls_total{reason="unauthenticated"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Calls keep coming with a missing or wrong token."}

  - name: pixeltrack-conditions
    rules:
      - alert: PixeltrackNoConditions
        expr: sum by (job) (increase(pixeltrack_events_total{status="no_conditions"}[5m])) > 0
        labels: {severity: critical}
        annotations: {summary: "Events come from a run or lumisection that no set of conditions covers."}

      - alert: PixeltrackReloadRefused
        expr: increase(pixeltrack_reloads_total{outcome="refused"}[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} has refused a reload, and keeps what it had."}

      - alert: PixeltrackConditionsDiffer
        expr: |
          count by (job, name, hash) (pixeltrack_conditions_info and on (job, instance) pixeltrack_ready == 1)
            < on (job) group_left count by (job) (pixeltrack_ready == 1)
          or on (job, name, hash)
          count by (job, name, hash, covers) (pixeltrack_conditions_coverage_info
                                                and on (job, instance) pixeltrack_ready == 1)
            < on (job) group_left count by (job) (count by (job, instance) (pixeltrack_conditions_coverage_info)
                                                    and on (job, instance) pixeltrack_ready == 1)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: >-
            Only some servers have the set {{ $labels.name }} with the hash
            {{ $labels.hash }}{{ with $labels.covers }}, covering {{ . }}{{ end }}.

      - alert: PixeltrackPresetsDiffer
        expr: |
          count by (job, name, hash) (pixeltrack_preset_info and on (job, instance) pixeltrack_ready == 1)
            < on (job) group_left count by (job) (count by (job, instance) (pixeltrack_preset_info)
                                                    and on (job, instance) pixeltrack_ready == 1)
        for: 10m
        labels: {severity: critical}
        annotations: {summary: "Only some servers have the preset {{ $labels.name }} with the hash {{ $labels.hash }}."}
