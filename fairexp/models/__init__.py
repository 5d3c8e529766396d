"""Backbones that return a logit, and the one LightningModule."""
