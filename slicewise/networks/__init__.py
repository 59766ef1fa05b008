"""Plain torch modules: encoders, the decoder and heads."""
