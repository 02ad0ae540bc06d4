# One image runs the xApp and the simulator. Any base with Python 3.15 and venv is supported.
ARG BASE_IMAGE=python:3.15-slim-trixie

FROM ${BASE_IMAGE} AS build
ENV PATH=/opt/beam-xapp/bin:$PATH PIP_NO_CACHE_DIR=1
COPY requirements.txt /src/
RUN python3 -m venv /opt/beam-xapp \
 && grep '# product' /src/requirements.txt \
  | /opt/beam-xapp/bin/pip install --no-deps --requirement /dev/stdin
COPY . /src
RUN pip install --no-deps /src
RUN NUMBA_CACHE_DIR=/opt/beam-xapp/kernels python -P -c "\
from e2sim.node.host import create_agents; \
from e2sim.scene.scenario import load_scenario; \
from xapp.control.controller import Controller; \
from xapp.control.settings import ControlSettings; \
Controller(ControlSettings(beam_grids=[{'columns': 2}])).warm_up(); \
create_agents(load_scenario(None, {}), range(1, 2))" \
 && chmod -R a+rX /opt/beam-xapp/kernels

FROM ${BASE_IMAGE}
COPY --from=build /opt/beam-xapp /opt/beam-xapp
ENV PATH=/opt/beam-xapp/bin:$PATH \
    HOME=/tmp \
    NUMBA_CACHE_DIR=/tmp/kernels \
    OMP_NUM_THREADS=1 \
    OPENBLAS_NUM_THREADS=1
USER 10001:10001
WORKDIR /tmp
# Nothing is written anywhere else, so the root file system may be read-only.
VOLUME /tmp
EXPOSE 8080 4560 4561
# The copy is writable, so that kernels compiled for another kind of processor can be added.
ENTRYPOINT ["sh", "-c", "cp -Ru /opt/beam-xapp/kernels /tmp && exec \"$@\"", "sh"]
CMD ["beam-xapp", "run"]
