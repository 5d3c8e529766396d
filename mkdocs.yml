site_name: fairexp
site_dir: outputs/site
use_directory_urls: false  # so that the pages open from a folder, with no server
theme:
  name: material
  font: false  # or each page would fetch fonts from Google
  features: [content.code.copy, navigation.sections]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions: [pymdownx.highlight, pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
            filters: ["!^_"]
nav:
  - index.md
  - Reproduce the paper: [paper.md, data.md, images-and-text.md, cluster.md]
  - Compare methods: [tutorial-surrogate.md, comparing.md, extending.md, wandb.md]
  - Audit a model: [audit.md, criteria.md, tutorial-pay.md, amounts.md, large-tables.md]
  - Train a fair model: [tutorial-loans.md, own-data.md, decisions.md, promise.md, scorecards.md, library.md, from-fairlearn.md]
  - Ship and monitor it: [serving.md, gate.md]
  - Reference: [glossary.md, configuration.md, files.md, schema.md, runs.md, audit-files.md, reference.md, method.md, benchmarks.md, architecture.md, changelog.md]
