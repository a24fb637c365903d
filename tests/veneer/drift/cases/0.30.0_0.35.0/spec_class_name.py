def is_windowed_latent(spec):
    return type(spec).__name__ == "SlidingWindowMLASpec"
