# The Python in which the tests run exported models in OpenVINO, and the example of docs/onnx.md.
# tools/dev has pip install no dependencies, which leaves out OpenVINO's telemetry package.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - onnxruntime=*=*cpu*
  - pillow
  - pyyaml
  - safetensors
  - pip
  - pip:
      - openvino==2026.4.*
