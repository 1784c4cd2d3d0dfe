# See docs/deployment.md. nginx runs on the host, with nginx.conf.
name: oversight

x-oversight: &oversight
  image: oversight
  pull_policy: never
  init: true
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 70s # A worker gives running steps 60.
  env_file: oversight.env
  environment:
    DATABASE_URL: postgres://oversight_app:${APP_PASSWORD:?}@postgres/oversight
    REDIS_URL: redis://redis
    OVERSIGHT_PROXIES: 0.0.0.0/0 # The ports are published to the host's loopback alone.
  volumes:
    - home:/var/lib/oversight
    - ${FLOWS_FOLDER:?}:/srv/flows:ro
  depends_on:
    grants: {condition: service_completed_successfully}
    redis: {condition: service_started}

services:
  web-1: &web
    <<: *oversight
    ports: ["127.0.0.1:8001:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
      start_period: 30s
  web-2:
    <<: *web
    ports: ["127.0.0.1:8002:8000"]
  worker:
    <<: *oversight
    command: [worker]
    deploy: {replicas: 2}
  scheduler:
    <<: *oversight
    command: [scheduler]

  migrate:
    <<: *oversight
    command: [migrate]
    restart: "no"
    environment:
      DATABASE_URL: postgres://oversight_owner:${OWNER_PASSWORD:?}@postgres/oversight
    depends_on:
      postgres: {condition: service_healthy}
  grants:
    image: postgres:17
    command: [psql, -h, postgres, -U, oversight_owner, -f, /grants.sql, oversight]
    environment:
      PGPASSWORD: ${OWNER_PASSWORD:?}
    volumes: ["./grants.sql:/grants.sql:ro"]
    depends_on:
      migrate: {condition: service_completed_successfully}

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
      OWNER_PASSWORD: ${OWNER_PASSWORD:?}
      APP_PASSWORD: ${APP_PASSWORD:?}
    volumes:
      - database:/var/lib/postgresql/data
      - ./roles.sql:/docker-entrypoint-initdb.d/roles.sql:ro
    healthcheck:
      # Over TCP, which opens only once roles.sql has run.
      test: [CMD, pg_isready, -h, 127.0.0.1]
      interval: 2s
      retries: 30
  redis:
    image: redis:7.2
    restart: unless-stopped
    command: [redis-server, --save, ""] # It carries only wake-ups.

volumes:
  home: # The keys. Without them the log cannot be continued.
  database:
