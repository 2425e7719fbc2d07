"""One thin Hydra entry point per stage of dvc.yaml."""
