"""LightningModules: thin wrappers that train the library's networks."""
