"""The model that `privacy.epsilon` covers: a linear one on fixed features, trained under noise."""
