# The tracking server that `tools/dev parity mlflow` starts. It needs an older protobuf than PyTorch's environment has.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - mlflow=3.10
