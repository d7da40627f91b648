ARG BASE=python:3.11-slim

FROM ${BASE} AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY operator operator
RUN python -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM ${BASE}
COPY --from=build /opt/venv /opt/venv
# kopf asks for the user's name, and without this variable fails under a user ID that /etc/passwd lacks.
ENV PATH=/opt/venv/bin:$PATH USER=trainingclusters
# A number, so that the kubelet can verify runAsNonRoot. The chart names no user of its own.
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["trainingclusters"]
CMD ["run", "--http-address=:8080"]
