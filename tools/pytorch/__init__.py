"""The checks against a live PyTorch."""
