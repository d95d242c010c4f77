site_name: drive_risk
site_description: Risk-sensitive reinforcement learning for autonomous driving
use_directory_urls: false  # so that site/index.html opens without a server

theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from the network

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: sphinx
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false
            filters: ["!^_", "^__call__$"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Home: index.md
  - Jobs:
      - Speed up my script: jobs/speed-up.md
      - Train a safe driver: jobs/train.md
      - Measure my policy: jobs/measure.md
      - Make it safer: jobs/make-safer.md
      - Find where it breaks: jobs/find-breaks.md
      - Write it up: jobs/write-up.md
  - Reference:
      - Choosing an agent: choosing.md
      - Commands: commands.md
      - Scenarios: scenarios.md
      - Your SB3 pipeline: sb3.md
      - Evaluation: evaluation.md
      - Metrics: metrics.md
      - The shield: shield.md
      - Sweeps: sweeps.md
      - Stress tests: stress.md
      - Avoidable crashes: explain.md
      - Studies: studies.md
  - Evidence:
      - Results: results.md
      - Speed: speed.md
      - Benchmarks: benchmarks.md
  - Algorithms:
      - Risk measures: risk.md
      - Sentinel: algorithms/sentinel.md
      - Static CVaR: algorithms/static-cvar.md
      - Collision budget: collision-budget.md
      - CARL: algorithms/carl.md
      - Beliefs: beliefs.md
      - ERSBI: algorithms/ersbi.md
      - BBI: algorithms/bbi.md
      - ERSPG: algorithms/erspg.md
      - Bayesian games: algorithms/games.md
  - Inside:
      - The engine: engine.md
      - Architecture: architecture.md
  - API reference:
      - Envs: api/envs.md
      - Agents: api/agents.md
      - Risk: api/risk.md
      - Wrappers: api/wrappers.md
      - Shield: api/shield.md
      - Evaluation and reports: api/evaluation.md
      - Beliefs and games: api/beliefs.md
