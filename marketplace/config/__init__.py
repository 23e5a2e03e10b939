"""The settings of a study, and their composition from Hydra overrides."""
