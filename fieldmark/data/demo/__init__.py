"""The demo's synthetic field guide."""
