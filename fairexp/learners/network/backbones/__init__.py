"""One module per family of backbones."""
