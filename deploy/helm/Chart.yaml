apiVersion: v2
name: trackmatch
description: "Exact streaming trajectory similarity: GPS points in over Kafka, nearest routes out"
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
