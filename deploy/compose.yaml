# docker compose -f deploy/compose.yaml up --detach
name: svp

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  ulimits: {core: 0} # A core dump would hold pictures and passwords.
  logging:
    driver: local # It rotates; Docker's default does not.

x-with-secrets: &with-secrets
  secrets: {condition: service_completed_successfully}

services:
  secrets:
    <<: *confined
    restart: "no"
    image: busybox:1.37
    command: [sh, /make-secrets.sh, /secrets/admin, /secrets/metrics, /secrets/grafana]
    network_mode: none
    volumes:
      - ./compose/make-secrets.sh:/make-secrets.sh:ro
      - admin-secret:/secrets/admin
      - metrics-secret:/secrets/metrics
      - grafana-secret:/secrets/grafana

  svp:
    <<: *confined
    build: {context: .., dockerfile: deploy/Dockerfile, target: cpu}
    command: [run, --config, /etc/svp-stream/svp.yaml, --listen, "0.0.0.0:9780"]
    depends_on: *with-secrets
    init: true
    ports: ["127.0.0.1:9780:9780"]
    tmpfs: [/tmp]
    volumes:
      # A folder, because a mounted file goes stale when an editor replaces it.
      - ./compose/svp:/etc/svp-stream:ro
      - admin-secret:/secrets/admin:ro
      - metrics-secret:/secrets/metrics:ro
      - state:/var/lib/svp-stream
      - cache:/var/cache/svp-stream

  camera:
    <<: *confined
    image: bluenviron/mediamtx:1.17.1
    user: "65534:65534"
    volumes:
      - ./compose/mediamtx.yml:/mediamtx.yml:ro
      - ../nodes/assets/demo.mp4:/demo.mp4:ro

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    depends_on: *with-secrets
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - metrics-secret:/secrets/metrics:ro
      - prometheus:/prometheus

  grafana:
    <<: *confined
    image: grafana/grafana:12.2.0
    depends_on: *with-secrets
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /secrets/grafana/secret
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/svp.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    ports: ["127.0.0.1:3000:3000"]
    tmpfs: [/tmp]
    volumes:
      - ./compose/grafana-datasource.yml:/etc/grafana/provisioning/datasources/svp.yml:ro
      - ./compose/grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/svp.yml:ro
      - ./monitoring/dashboard.json:/etc/grafana/dashboards/svp.json:ro
      - grafana-secret:/secrets/grafana:ro
      - grafana:/var/lib/grafana

volumes:
  admin-secret:
  metrics-secret:
  grafana-secret:
  state:
  cache:
  prometheus:
  grafana:
