# docker build -t captioner . && docker run --rm -p 127.0.0.1:8000:8000 captioner
ARG BASE=python:3.11-slim-bookworm

FROM $BASE AS build
RUN python3 -m venv /opt/captioner
COPY . /source
RUN /opt/captioner/bin/pip install --no-cache-dir /source
ARG MODEL=transformer
# This downloads the encoder and prepares the graphs. The download is not needed again, and is left behind.
RUN CAPTIONER_CACHE=/opt/captioner/cache /opt/captioner/bin/python -c "import captioner; captioner.load('$MODEL')"

FROM $BASE
COPY --from=build /opt/captioner /opt/captioner
ARG MODEL=transformer
ENV PATH=/opt/captioner/bin:$PATH CAPTIONER_CACHE=/opt/captioner/cache HF_HUB_OFFLINE=1 MODEL=$MODEL
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# The build fails here if this user could not load the model without the hub.
RUN python -c "import captioner; captioner.load('$MODEL')"
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/health'); assert c.getresponse().status == 200"]
# exec, so that SIGTERM reaches the service.
ENTRYPOINT ["sh", "-c", "exec captioner serve --model \"$MODEL\" --host 0.0.0.0 \"$@\"", "captioner"]
