apiVersion: 1
providers:
  - name: trackmatch
    type: file
    options:
      path: /etc/grafana/dashboards
