# A server for several machines: kcap, its Postgres, and Caddy in front with a certificate for KCAP_HOST.
# Put KCAP_HOST and POSTGRES_PASSWORD (letters and digits) in deploy/.env. See docs/machines.md.
name: kcap

services:
  kcap:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [local, serve, --listen, "0.0.0.0:9473", --public-url, "https://${KCAP_HOST:?the server's host name}"]
    environment:
      KCAP_DATABASE_URL: "postgres://kcap:${POSTGRES_PASSWORD:?a password for the database}@postgres/kcap"
    volumes: ["kcap:/var/lib/kcap"]
    networks: [front, database]
    depends_on:
      postgres: { condition: service_healthy }
    restart: unless-stopped

  postgres:
    image: postgres:18
    # Neither a recycled log segment nor a logged statement may keep text that was deleted.
    command: [postgres, -c, wal_recycle=off, -c, log_min_error_statement=panic, -c, log_error_verbosity=terse]
    environment:
      POSTGRES_USER: kcap
      POSTGRES_PASSWORD: "${POSTGRES_PASSWORD}"
    volumes: ["postgres:/var/lib/postgresql"]
    networks: [database]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, kcap]
      interval: 5s
      retries: 12
    restart: unless-stopped

  # The only service with published ports, so nothing unencrypted leaves the machine.
  proxy:
    image: caddy:2
    command: [caddy, reverse-proxy, --from, "${KCAP_HOST}", --to, "kcap:9473"]
    ports: ["80:80", "443:443"]
    volumes: ["certificates:/data"]
    networks: [front]
    restart: unless-stopped

networks:
  front:
  database: { internal: true }

volumes:
  kcap:
  postgres:
  certificates:
