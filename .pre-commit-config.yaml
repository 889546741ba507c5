# The quick part of scripts/lint, with the tools that it has installed.
repos:
  - repo: local
    hooks:
      - id: clang-format
        name: clang-format
        language: system
        entry: clang-format -i
        files: \.(c|h|cpp|hpp|cu|cuh)$
      - id: ruff-check
        name: ruff check
        language: system
        entry: build/environment/bin/ruff check --fix
        types: [python]
      - id: ruff-format
        name: ruff format
        language: system
        entry: build/environment/bin/ruff format
        types: [python]
