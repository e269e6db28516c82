# A team's server. The passwords come from .env: see docs/reference/deployment.md.
name: vedette

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  networks: [engines]

x-health: &health
  interval: 10s
  timeout: 5s
  retries: 6
  start_period: 2m

x-vedette: &vedette
  <<: *service
  build: { context: ., target: vedette }
  user: "10001:10001"
  init: true
  stop_grace_period: 30s
  networks: [engines, outside]
  volumes: ["home:/var/lib/vedette"]

x-environment: &environment
  VEDETTE_HOME: /var/lib/vedette
  VEDETTE_LOG_FORMAT: json
  VEDETTE_DATABASE_URL: postgres://vedette:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/vedette
  VEDETTE_REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379
  # Users cannot reach the object store, so their links lead through the server.
  VEDETTE_OBJECT_STORE_URL: http://vedette:${OBJECTS_PASSWORD:?set it in .env}@objects:9000/vedette?links=server

services:
  server:
    <<: *vedette
    command: [serve, --listen, "0.0.0.0:8474"]
    ports: ["${VEDETTE_PUBLISH:-127.0.0.1:8474}:8474"]
    environment:
      <<: *environment
      VEDETTE_NEO4J_URL: bolt://neo4j:${NEO4J_PASSWORD:?set it in .env}@neo4j:7687
    # It waits out Neo4j and the object store by itself.
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:8474/readyz"]

  worker:
    <<: *vedette
    command: [worker]
    environment: *environment
    deploy: { replicas: 2 }
    depends_on:
      server: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: [CMD, vedette, org, list]

  postgres:
    <<: *service
    image: postgres:17-bookworm
    user: postgres
    environment:
      POSTGRES_USER: vedette
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *health
      # Over TCP, which is closed while the image sets a new database up.
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, vedette]

  # It holds nothing that PostgreSQL does not, so it saves nothing.
  redis:
    <<: *service
    image: redis:7-bookworm
    user: redis
    command: [sh, -c, 'exec redis-server --bind 0.0.0.0 --port 6379 --save "" --requirepass "$$REDISCLI_AUTH"']
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      <<: *health
      test: [CMD-SHELL, redis-cli -p 6379 ping | grep -q PONG]

  neo4j:
    <<: *service
    image: neo4j:5.26-community
    user: "7474:7474"
    environment:
      NEO4J_AUTH: neo4j/${NEO4J_PASSWORD:?set it in .env}
      NEO4J_server_bolt_listen__address: 0.0.0.0:7687
      NEO4J_server_http_enabled: "false"
      NEO4J_dbms_usage__report_enabled: "false"
      NEO4J_db_memory_transaction_max: 256m
    volumes: ["neo4j:/data"]
    healthcheck:
      <<: *health
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/7687"]

  objects:
    <<: *service
    build: { context: ., target: objects }
    user: "10001:10001"
    # A folder there is a bucket.
    command: [sh, -c, "mkdir -p /data/vedette && exec minio server --address 0.0.0.0:9000 /data"]
    environment:
      MINIO_ROOT_USER: vedette
      MINIO_ROOT_PASSWORD: ${OBJECTS_PASSWORD:?set it in .env}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    volumes: ["objects:/data"]
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:9000/minio/health/cluster"]

networks:
  engines: { internal: true }
  outside:

volumes:
  home:
  postgres:
  neo4j:
  objects:
