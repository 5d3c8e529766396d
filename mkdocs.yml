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
  - Learn: [tutorial-loans.md, tutorial-pay.md, tutorial-surrogate.md, criteria.md, from-fairlearn.md, glossary.md]
  - Your own model: [own-data.md, files.md, schema.md, decisions.md, promise.md, scorecards.md, audit.md, gate.md, amounts.md, large-tables.md, library.md, serving.md]
  - Research: [paper.md, comparing.md, extending.md, images-and-text.md, data.md, cluster.md, wandb.md]
  - Look up: [reference.md, configuration.md, method.md, runs.md, audit-files.md, benchmarks.md, architecture.md, changelog.md]
