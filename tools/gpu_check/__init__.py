"""For a host that has only pip's PyTorch, torchvision and timm."""
