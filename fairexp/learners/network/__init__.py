"""Backbones, the one LightningModule, and training by SGD on one process or several."""
