# From this folder: conda env create -f environment.yml
# Conda supplies Python. The packages come from pyproject.toml, at the versions of constraints.txt.
name: icml25
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .[dev]
