FROM python:3.11.14-slim-bookworm

ENV PATH=/opt/trackmatch/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/trackmatch \
    TRACKMATCH_METRICS_HOST=0.0.0.0

COPY . /opt/source
RUN python -m venv /opt/trackmatch && pip install --no-cache-dir /opt/source

# Compiled code suits only the CPU that made it, so it is made at the first start and kept here.
RUN install -d -o 10001 -g 10001 /var/cache/trackmatch
VOLUME /var/cache/trackmatch

USER 10001:10001
EXPOSE 9108
ENTRYPOINT ["trackmatch"]
CMD ["run"]
