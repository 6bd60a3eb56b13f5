FROM python:3.15.1-slim-trixie

ENV PATH=/opt/source/deploy/image:/opt/trackmatch/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/trackmatch \
    TRACKMATCH_METRICS_HOST=0.0.0.0

COPY . /opt/source
RUN chmod 755 /opt/source/deploy/image/trackmatch \
    && python -m venv /opt/trackmatch \
    && pip install --no-cache-dir '/opt/source[geo,gtfs-realtime,plots,schema-registry,msk]'

# Compiling takes about a minute for each CPU type. The launcher, deploy/image/trackmatch, picks one at start.
ARG CPU_TYPES="x86-64-v4 x86-64-v3 generic"
RUN python /opt/source/deploy/image/precompile.py /opt/compiled $CPU_TYPES

RUN install -d -o 10001 -g 10001 /var/cache/trackmatch
VOLUME /var/cache/trackmatch

USER 10001:10001
EXPOSE 8080 9108
ENTRYPOINT ["trackmatch"]
CMD ["run"]
