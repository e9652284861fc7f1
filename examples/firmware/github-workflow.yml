# A firmware repository's .github/workflows/firmware.yml. The image is yours: a cross compiler, CMake, Ninja
# and the neutrond package. NXP's SDK stays on the server.
name: firmware
on: [push, pull_request]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    container: ${{ vars.FIRMWARE_IMAGE }}
    env:
      NEUTROND_SERVER: ${{ vars.NEUTROND_SERVER }}
      NEUTROND_TOKEN: ${{ secrets.NEUTROND_TOKEN }}
    steps:
      - uses: actions/checkout@v4
      - name: Build, which compiles the model and applies its gates
        run: |
          cmake -B build -G Ninja
          cmake --build build
      - name: Keep the report, which also explains a failed gate
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: model-reports
          path: build/neutrond/*/*.json
