"""Model calls through the vendors' SDKs, which are imported on first use."""
