# Run `make install`, then `.venv/bin/pre-commit install`. The hooks use the pinned tools in .venv.
repos:
  - repo: local
    hooks:
      - id: jupytext
        name: jupytext
        entry: .venv/bin/jupytext --sync
        language: system
        files: ^notebooks/.*\.(py|ipynb)$
        require_serial: true
      - id: clear-outputs
        name: clear outputs
        entry: .venv/bin/jupyter nbconvert --clear-output --inplace
        language: system
        files: ^notebooks/.*\.ipynb$
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --force-exclude
        language: system
        types_or: [python, jupyter]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, jupyter]
