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
  # These two have no targets unless their profile is on.
  - job_name: trackmatch-arrivals
    dns_sd_configs:
      - {names: [arrivals], type: A, port: 9108}
  - job_name: trackmatch-ingest
    dns_sd_configs:
      - {names: [ingest], type: A, port: 9108}
