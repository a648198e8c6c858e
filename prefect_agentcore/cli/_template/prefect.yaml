name: support

deployments:
  - name: daily
    entrypoint: pipeline.py:support
    parameters:
      ticket: Where is order 1001?
    schedules:
      - cron: "0 9 * * *"
        timezone: UTC
    work_pool:
      name: agents
