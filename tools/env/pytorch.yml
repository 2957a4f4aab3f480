# The PyTorch that tools/dev parity and tools/dev bench compare against, and mypy, which needs its types.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytorch=2.13.0=cpu_mkl*
  - torchvision=0.28.0
  - timm=1.0
  - transformers
  - python-lmdb
  - pip  # For ZCls, which conda-forge lacks.
  - pycocotools
  - scikit-learn
  - tensorboard
  - safetensors
  - onnx
  - onnxruntime=*=*cpu*
  - gxx=14  # torch.compile writes C++.
  - mypy=2.3
