apiVersion: 1
providers:
  - name: instep
    type: file
    options:
      path: /etc/instep/dashboards
