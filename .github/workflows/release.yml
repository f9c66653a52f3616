name: release
on:
  push:
    tags: ["v[0-9]*"]
permissions:
  contents: read
jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          # go.mod names the oldest Go that builds, which lacks later security fixes.
          go-version: stable
          check-latest: true
          cache: false
      - run: make test
      - run: make dist
        env:
          VERSION: ${{ github.ref_name }}
      - run: scripts/install.sh --dir "$RUNNER_TEMP/bin" dist
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
          if-no-files-found: error
  # Only this job may write, and it runs none of the project's code or its dependencies.
  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
      - run: |
          sha256sum --check SHA256SUMS
          prerelease=false
          if [[ ${TAG%%+*} == *[!v0-9.]* ]]; then prerelease=true; fi
          gh release create "$TAG" --verify-tag --generate-notes --prerelease="$prerelease" ./*
        env:
          TAG: ${{ github.ref_name }}
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
