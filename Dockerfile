ARG BASE_IMAGE=python:3.11-slim

# Only the list of dependencies leaves this stage, so other edits keep their layer cached.
FROM ${BASE_IMAGE} AS requirements
ARG EXTRAS=""
COPY pyproject.toml /
RUN python3 -c "import sys, tomllib; \
project = tomllib.load(open('/pyproject.toml', 'rb'))['project']; \
extras = [d for name in sys.argv[1:] for d in project['optional-dependencies'][name]]; \
print(*project['dependencies'], *extras, 'hatchling', sep='\n')" ${EXTRAS} > /requirements.txt

FROM ${BASE_IMAGE}
# cpu, or cuda for the default wheels, which bring the CUDA libraries with them.
ARG TORCH=cpu
ENV PATH=/opt/venv/bin:$PATH VIRTUAL_ENV=/opt/venv UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1
COPY --from=requirements /requirements.txt /tmp/
COPY requirements.lock /tmp/
RUN case "$TORCH" in \
        cpu) backend="--torch-backend cpu" ;; \
        cuda) backend="" ;; \
        *) echo "TORCH must be cpu or cuda" >&2; exit 2 ;; \
    esac \
    && python3 -m venv /opt/venv \
    && pip install --no-cache-dir -c /tmp/requirements.lock uv \
    && uv pip install $backend -c /tmp/requirements.lock -r /tmp/requirements.txt

COPY . /tmp/source
RUN UV_COMPILE_BYTECODE=0 uv pip install --no-deps --no-build-isolation /tmp/source \
    && cd /opt/venv/lib/python3*/site-packages \
    && python -m compileall -q marketplace strategies seller_client buyer_client \
    && rm -r /tmp/source \
    && useradd --uid 1000 fedmarket \
    && install -d -m 1777 /kit /data /state /socket /results

ENV HOME=/tmp PYTHONUNBUFFERED=1 FLWR_TELEMETRY_ENABLED=0
USER 1000
WORKDIR /tmp
ENTRYPOINT ["fedmarket"]
