# The proving service, from the wheel that `scripts/package.sh dist` builds. docs/operations.md shows how to run it.
FROM python:3.13-slim-trixie AS unpacked
COPY dist/proofmill-*.whl /wheels/
RUN pip install --no-index --prefix /opt/proofmill /wheels/*.whl

FROM debian:trixie-slim
# The certificates are for a fleet's database and store.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home proofmill \
    && install --directory --owner proofmill --mode 0700 /state
COPY --from=unpacked /opt/proofmill/bin /usr/local/bin
COPY --from=unpacked /opt/proofmill/share /usr/local/share

# NVIDIA's container toolkit then mounts the driver, which is all that the ready-made kernels need.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility XDG_STATE_HOME=/state
USER 10001
VOLUME /state
EXPOSE 8080
ENTRYPOINT ["proofmill"]
# On this address the server refuses to start without a token.
CMD ["serve", "--keys", "/keys", "--listen", "0.0.0.0:8080"]
