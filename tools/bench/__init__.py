"""Speed beside that of PyTorch, OpenVINO and ONNX Runtime."""
