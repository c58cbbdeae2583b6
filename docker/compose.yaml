services:
  hexhaven:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for user postgres}
    ports:
      - 127.0.0.1:${HEXHAVEN_PORT:-5432}:5432
    volumes:
      - data:/var/lib/postgresql
    shm_size: 1gb
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --dbname, hexhaven]
      interval: 10s
      start_period: 60s
    restart: unless-stopped

volumes:
  data:
