"""The lifecycle of a run and its storage: driver, manifest, directory and checkpoints."""
