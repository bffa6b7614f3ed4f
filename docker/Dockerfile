# From the project's root: docker build -f docker/Dockerfile -t dask-stacking:1.0.0 .
FROM python:3.11-slim-bookworm

# LightGBM needs OpenMP. tini passes signals on, and reaps what a cancelled job leaves.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 openssl tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home stacking \
    && install -d -o stacking -g stacking /data /tls

WORKDIR /opt/stacking
COPY docker/requirements.txt docker/
RUN pip install --no-cache-dir --no-deps -r docker/requirements.txt
COPY setup.cfg pyproject.toml README.md ./
COPY stacking stacking
RUN pip install --no-cache-dir --no-deps . && pip check && rm -r stacking build
COPY cluster cluster
COPY jobs jobs

USER 10001:10001
ENV NUMBA_CACHE_DIR=/home/stacking/.cache/numba
ENTRYPOINT ["tini", "--"]
CMD ["stacking", "--help"]
