name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-22.04, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      - run: .ci/run

  package:
    strategy:
      fail-fast: false
      matrix:
        # The oldest Linux on offer, so that the archives run on an older C library too.
        os: [ubuntu-22.04, ubuntu-22.04-arm, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    env:
      ALLUVIA_GIT: ${{ github.server_url }}/${{ github.repository }}
      ALLUVIA_RELEASE_URL: ${{ github.ref_type == 'tag' && format('{0}/{1}/releases/download/{2}', github.server_url, github.repository, github.ref_name) || '' }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: scripts/package
      - run: scripts/wheel
      - name: Run the release with no toolchain
        run: |
          mkdir "$RUNNER_TEMP/trial"
          cp dist/*.tar.gz "$RUNNER_TEMP/trial"
          cd "$RUNNER_TEMP/trial"
          tar -xzf alluvia-[0-9]*.tar.gz
          export HOME="$PWD" PATH="$PWD/alluvia/bin:/usr/bin:/bin"
          alluvia adapter install duckdb
          alluvia init shop
          alluvia run --project-dir shop
      - name: Run the wheel with no toolchain
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --no-index dist/*.whl
          mkdir "$RUNNER_TEMP/home"
          export HOME="$RUNNER_TEMP/home" PATH="$RUNNER_TEMP/venv/bin:/usr/bin:/bin"
          (cd dist && alluvia adapter install snowflake)
          cd "$HOME"
          alluvia init shop
          python -c 'import alluvia; alluvia.Project("shop").run()'
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.os }}
          path: dist/

  release:
    if: github.ref_type == 'tag'
    needs: [test, package]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
