encoder: null
