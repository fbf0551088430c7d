# Started by hand on a branch, this checks it, tags the next version and starts itself again on that tag.
# Only the second run builds, so that the attestation names the very commit that was built.
name: release

on:
  workflow_dispatch:
  push:
    tags: ["v*"]

permissions: {}
concurrency: release

env:
  GH_REPO: ${{ github.repository }}

jobs:
  checks:
    if: github.ref_type == 'branch'
    uses: ./.github/workflows/checks.yml
    permissions:
      contents: read

  tag:
    needs: checks
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
      actions: write
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 0
      - name: Tag the next version
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          version=$(cross/next-version.sh --write)
          git config user.name 'github-actions[bot]'
          git config user.email '41898282+github-actions[bot]@users.noreply.github.com'
          git diff --quiet || git commit --all --message "Release $version"
          git tag "v$version"
          git push --atomic origin "HEAD:$GITHUB_REF" "v$version"
          # A push with the workflow's own token starts no run.
          gh workflow run release.yml --ref "v$version"

  build:
    if: github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    permissions:
      contents: read
    env:
      ROWGATE_RELEASE_URL: ${{ github.server_url }}/${{ github.repository }}/releases/download/${{ github.ref_name }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - name: Build the release and try it
        run: |
          . cross/toolchain.sh
          [ "$GITHUB_REF_NAME" = "v$(package_version)" ] || fail "the tag is not Cargo.toml's version"
          use_pinned_rust
          make dist
          make install-test ROUTES="tarball script wheel crate"
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: dist
          path: dist
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
      id-token: write
      attestations: write
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: dist
          path: dist
      - id: attest
        uses: actions/attest@1e69f48acb82d1966a394da916b4c1698aa569d6 # v4.2.2
        with:
          subject-checksums: dist/SHA256SUMS
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
          ATTESTATION: ${{ steps.attest.outputs.bundle-path }}
        run: |
          cp "$ATTESTATION" dist/attestation.sigstore.json
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*

  pypi:
    if: vars.PUBLISH_TO_PYPI == 'true'
    needs: publish
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: dist
          path: dist
      - run: pipx run uv==0.13.8 publish --trusted-publishing always dist/*.whl
