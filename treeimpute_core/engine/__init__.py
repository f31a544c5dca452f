"""The plugin contracts, the drivers that call plugins, and the model file."""
