apiVersion: v2
name: neutrond
description: A compile service for ExecuTorch models on NXP's eIQ Neutron NPU
type: application
version: 0.1.0
appVersion: 0.1.0
# For the preStop hook's sleep action.
kubeVersion: ">=1.30.0-0"
