# The encoder that the paper uses.
encoder: openai/clip-vit-base-patch32
