name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run

  kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: azure/setup-helm@v4
      - uses: helm/kind-action@v1
        with:
          cluster_name: kind
      - name: Build the image
        run: |
          docker build --tag beam-xapp:ci .
          kind load docker-image beam-xapp:ci
      - name: Install the chart with the local RIC and a node
        run: >
          helm install beam-xapp helm/beam-xapp --namespace ricxapp --create-namespace
          --set image.tag=ci,localRic.enabled=true,node.enabled=true --wait --timeout 10m
      - name: Wait for the node to acknowledge controls
        timeout-minutes: 5
        run: |
          kubectl --namespace ricxapp port-forward deployment/beam-xapp 8080 &
          until curl --silent localhost:8080/ric/v1/metrics |
            grep '^beam_xapp_control_outcomes_total{outcome="acknowledged"} [1-9]'; do
            sleep 2
          done
      - name: Show the pods and their logs
        if: failure()
        run: |
          kubectl --namespace ricxapp describe pods
          kubectl --namespace ricxapp logs --selector app.kubernetes.io/name=beam-xapp --prefix --tail 200
