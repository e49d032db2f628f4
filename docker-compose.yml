# A demo database that only this machine can reach:  docker compose run --rm pipeline demo
# For another database, add  --no-deps -e PIPELINE_DATABASE_URL  after `run`.
services:
  mysql:
    image: mysql:8.4
    environment:
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
      MYSQL_DATABASE: demo
      MYSQL_USER: demo
      MYSQL_PASSWORD: ${DEMO_PASSWORD:-local-demo-only}
    ports:
      - 127.0.0.1:${DEMO_PORT:-3306}:3306
    volumes:
      - data:/var/lib/mysql
    healthcheck:
      # By TCP, since the server that runs during initialisation answers on the socket.
      test: [CMD, mysqladmin, ping, --host=127.0.0.1, --silent]
      interval: 2s
      retries: 90

  pipeline:
    build: .
    # A command, not a daemon: `docker compose up` leaves it out.
    profiles: [command]
    environment:
      PIPELINE_DATABASE_URL: mysql://demo:${DEMO_PASSWORD:-local-demo-only}@mysql/demo
    depends_on:
      mysql:
        condition: service_healthy

volumes:
  data:
