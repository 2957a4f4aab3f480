# What `tools/dev cuda` builds with: the toolchain of a typical GPU host, and pip's PyTorch.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx=14
  - sysroot_linux-64=2.28
  - cmake=4.4
  - cuda-version=13.0
  - cuda-nvcc
  - cuda-cudart-dev
  - cuda-nvrtc-dev
  - cuda-nvtx-dev
  - libcublas-dev
  - libcusolver-dev
  - libcusparse-dev
  - python=3.11
  - pip
  - pip:
      - torch==2.11.0
