# From the repository's root: docker build -f deploy/Dockerfile -t oversight .
FROM python:3.11-slim-bookworm AS build
RUN python -m venv /opt/oversight
COPY requirements.txt /source/
RUN /opt/oversight/bin/pip install --no-cache-dir -r /source/requirements.txt
COPY . /source
# Such as: --build-arg EXTRAS=traces,openai
ARG EXTRAS=
RUN /opt/oversight/bin/pip install --no-cache-dir -r /source/requirements.txt "/source${EXTRAS:+[$EXTRAS]}"

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --create-home oversight \
    && install -d -o oversight -g oversight -m 700 /var/lib/oversight
COPY --from=build /opt/oversight /opt/oversight
ENV PATH=/opt/oversight/bin:$PATH OVERSIGHT_HOME=/var/lib/oversight OVERSIGHT_LOG_FORMAT=json
USER oversight
# The modules that OVERSIGHT_FLOWS names go here.
WORKDIR /srv/flows
VOLUME /var/lib/oversight
EXPOSE 8000
ENTRYPOINT ["oversight"]
CMD ["web", "--host", "0.0.0.0"]
