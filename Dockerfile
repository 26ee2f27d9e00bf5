FROM python:3.14-slim AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/boros && /opt/boros/bin/pip install --no-cache-dir '.[all]'

FROM python:3.14-slim
COPY --from=build /opt/boros /opt/boros
RUN useradd --system --uid 10001 --home-dir /data boros && install -d -o boros -m 700 /data
USER 10001
ENV PATH=/opt/boros/bin:$PATH BOROS_HOME=/data BOROS_HTTP_HOST=0.0.0.0 MPLCONFIGDIR=/tmp/matplotlib
EXPOSE 8750
HEALTHCHECK --interval=30s --timeout=5s --start-period=20s \
  CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8750/healthz')"]
ENTRYPOINT ["boros-mcp"]
CMD ["serve", "--http"]
