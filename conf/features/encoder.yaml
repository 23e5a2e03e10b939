# A timm or transformers model, by its name on the Hugging Face hub or its folder.
encoder: timm/resnet18.a1_in1k
