# From this folder:
#
#   prefect work-pool create reviews --type process
#   REVIEW_REPO=/srv/shop prefect deploy --name nightly
#   prefect worker start --pool reviews
#
# The worker must see this folder and the repository at the same paths.
name: prefect-agentcore-flows

deployments:
  - name: nightly
    entrypoint: review_repo.py:review_repo
    parameters:
      repo: "{{ $REVIEW_REPO }}"
    schedules:
      - cron: "0 3 * * *"
        timezone: UTC
    work_pool:
      name: reviews
