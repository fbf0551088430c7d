# The build context is a release folder. The release's copy of this file has the version filled in.
FROM scratch AS archives
ARG VERSION
ADD rowgate-${VERSION}-x86_64-unknown-linux-musl-full.tar.gz /amd64/
ADD rowgate-${VERSION}-aarch64-unknown-linux-musl-full.tar.gz /arm64/
ADD rowgate-${VERSION}-armv7-unknown-linux-musleabihf-full.tar.gz /arm/
# This makes a folder without running anything.
WORKDIR /empty

FROM scratch
ARG TARGETARCH
COPY --from=archives /${TARGETARCH}/*/rowgate /${TARGETARCH}/*/LICENSE /${TARGETARCH}/*/THIRD-PARTY-LICENSES.txt /
# Large SQLite sorts spill here. As a volume it stays writable, and on disk, under --read-only.
COPY --from=archives --chown=65532:65532 /empty /var/tmp
VOLUME /var/tmp
USER 65532:65532
ENTRYPOINT ["/rowgate"]
CMD ["serve"]
