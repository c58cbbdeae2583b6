FROM debian:trixie-slim

COPY . /usr/src/hexhaven
RUN /usr/src/hexhaven/docker/install.sh

VOLUME /var/lib/postgresql
EXPOSE 5432
USER postgres
# PostgreSQL's fast shutdown.
STOPSIGNAL SIGINT
ENTRYPOINT ["/usr/src/hexhaven/docker/entrypoint.sh"]
