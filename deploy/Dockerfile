# From the repository's root: docker build -f deploy/Dockerfile --target cpu -t svp-stream:cpu .

FROM python:3.14-slim-trixie AS build
RUN python -m venv /opt/svp-stream
ENV PATH=/opt/svp-stream/bin:$PATH
WORKDIR /src
COPY constraints.txt .

FROM build AS build-cpu
# PyPI's torch brings gigabytes of CUDA libraries. PyTorch's own index has it without them.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-cache-dir --constraint constraints.txt --no-deps --index-url "$TORCH_INDEX" \
    torch torchvision
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt ".[cluster]"

FROM build AS build-gpu
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt ".[cluster,gpu]"

FROM python:3.14-slim-trixie AS runtime
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /var/cache/svp-stream svp \
    && install --directory --owner svp --group svp --mode 700 /var/lib/svp-stream /var/cache/svp-stream
# The default state folder is then /var/lib/svp-stream, for `svp search` as well.
# A deletion copies the sightings to SQLite's temporary folder, and /tmp may be memory.
ENV PATH=/opt/svp-stream/bin:$PATH \
    XDG_STATE_HOME=/var/lib \
    XDG_CACHE_HOME=/var/cache \
    SQLITE_TMPDIR=/var/cache/svp-stream \
    HF_HOME=/var/cache/svp-stream/huggingface
USER 10001:10001
VOLUME ["/var/lib/svp-stream", "/var/cache/svp-stream"]
EXPOSE 9780
HEALTHCHECK --start-period=30s --interval=10s --timeout=5s --retries=6 CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 9780); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["svp"]
CMD ["run", "--listen", "0.0.0.0:9780"]

FROM runtime AS gpu
# Without `video`, the driver's decoder is left out of the container.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility,video
COPY --from=build-gpu /opt/svp-stream /opt/svp-stream

FROM runtime AS cpu
COPY --from=build-cpu /opt/svp-stream /opt/svp-stream
