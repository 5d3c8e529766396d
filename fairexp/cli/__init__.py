"""Turn the command line and Hydra's config into typed objects, and expected errors into a short message."""
