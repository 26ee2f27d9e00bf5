"""Rules that act while nobody is asking, and the one runner that carries them out."""
