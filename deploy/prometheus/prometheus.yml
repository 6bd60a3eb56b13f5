global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: trackmatch
    # Compose's DNS answers with the address of every running worker, so scaling needs no change here.
    dns_sd_configs:
      - names: [worker]
        type: A
        port: 9108
        refresh_interval: 10s
