# Rules for Prometheus, whose scrape job is taken to be named apogee. See docs/monitoring.md.
groups:
  - name: apogee
    rules:
      - alert: ApogeeDown
        expr: up{job="apogee"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
      - alert: ApogeeNotReady
        expr: apogee_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready; its /readyz says why"
      - alert: ApogeeNoMaster
        # A group that has gone altogether has no series. A retired one fires this for an hour.
        expr: apogee_namesrv_has_master == 0 or (max_over_time(apogee_namesrv_has_master[1h]) unless apogee_namesrv_has_master)
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.broker_set }} has no master and takes no sends"
      - alert: ApogeeSendsRefused
        expr: sum by (instance, response_code) (rate(rocketmq_rpc_latency_milliseconds_count{response_code!="success"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} answers sends with {{ $labels.response_code }}"
      - alert: ApogeeTooFewReplicas
        expr: apogee_replication_shortfall == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node_id }} lacks the replicas that sends need"
      - alert: ApogeeSlaveBehind
        expr: apogee_replication_lag_bytes > 256 * 2^20
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The slave {{ $labels.replica }} of {{ $labels.node_id }} is over 256 MiB behind"
      - alert: ApogeeFrequentElections
        expr: sum by (cluster, broker_set) (increase(election_total[15m])) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.broker_set }} keeps changing its master"
      - alert: ApogeeDiskFull
        expr: apogee_disk_full == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses sends because its disk is full"
      - alert: ApogeeDiskFilling
        expr: apogee_disk_used_bytes / (apogee_disk_used_bytes + apogee_disk_available_bytes) > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} is over 80 % full"
      - alert: ApogeeSlowDisk
        expr: histogram_quantile(0.99, rate(apogee_flush_latency_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Flushes on {{ $labels.instance }} take over a second"
      - alert: ApogeeGroupBehind
        expr: max by (cluster, consumer_group, topic) (rocketmq_consumer_lag_latency_milliseconds) > 600000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.consumer_group }} has left a message of {{ $labels.topic }} for 10 minutes; run mqadmin doctor"
      - alert: ApogeeDeadLetters
        expr: sum by (cluster, consumer_group) (increase(rocketmq_send_to_dlq_messages_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.consumer_group }} has new dead letters"
      - alert: ApogeeTimersLate
        expr: rocketmq_timer_dequeue_latency_milliseconds > 10000 and on (instance) apogee_broker_is_master == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Delayed messages on {{ $labels.node_id }} are over 10 s late"
      - alert: ApogeeArchiveUnreachable
        expr: apogee_archive_unreachable == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use its archive, so old messages are unreadable and its disk fills"
      - alert: ApogeeCatalogStale
        expr: apogee_catalog_stale == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not follow the catalog; run mqadmin doctor"
      - alert: ApogeeMessagesSkipped
        expr: >-
          sum by (cluster, consumer_group, topic)
          (increase(apogee_messages_expired_total[15m]) + increase(apogee_messages_evicted_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.consumer_group }} has lost messages of {{ $labels.topic }} to its ttl or backlogQuota"
      - alert: ApogeeGeoLinkDown
        expr: min by (cluster, topic, remote_cluster) (apogee_geo_connected) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.topic }} is not being copied to {{ $labels.remote_cluster }}; run mqadmin replicationStatus"
      - alert: ApogeeGeoBehind
        expr: max by (cluster, topic, remote_cluster) (apogee_geo_delay_seconds) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.remote_cluster }} is 10 minutes behind on {{ $labels.topic }}"
      - alert: ApogeeGeoMessagesDropped
        expr: sum by (cluster, topic, remote_cluster) (increase(apogee_geo_expired_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "Messages of {{ $labels.topic }} were dropped before {{ $labels.remote_cluster }} had them"
      - alert: ApogeeSeriesDropped
        expr: apogee_metrics_dropped_series > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has more series than metricsOtelCardinalityLimit"
