site_name: prefect-agentcore
use_directory_urls: false  # So that the built site works from a folder.

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

hooks:
  - .ci/plain_fences.py

markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            # The options of `step` and `put` are documented as arguments, and typed in a TypedDict.
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            filters: ["!^_", "!^test_"]
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Start: index.md
  - tutorial.md
  - Build a pipeline:
      - pipelines.md
      - shapes.md
      - questions.md
      - projects.md
      - batches.md
      - parallel.md
      - artifacts.md
      - testing.md
      - examples.md
  - Add agents:
      - agents.md
      - frameworks.md
      - sdks.md
      - permissions.md
      - judge.md
      - results.md
      - extractors.md
      - files.md
  - Run it:
      - resuming.md
      - tracing.md
      - ui.md
      - deploying.md
      - stores.md
      - machines.md
      - web-apps.md
      - outages.md
  - Look up:
      - glossary.md
      - options.md
      - cli.md
      - Python API:
          - api.md
          - api/pipelines.md
          - api/agents.md
          - api/results.md
          - api/storage.md
          - api/trace.md
          - api/testing.md
      - replayed-calls.md
      - permission-rules.md
      - commit-logs.md
      - formats.md
      - performance.md
      - architecture.md
