global:
  # Short, so that a fault shows while you watch.
  scrape_interval: 2s
  evaluation_interval: 2s

rule_files:
  - /etc/instep/dashboards/alerts.yml

scrape_configs:
  - job_name: instep
    file_sd_configs:
      - files: [/etc/prometheus/targets.yml]
