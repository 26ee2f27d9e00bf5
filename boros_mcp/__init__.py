"""Trade on Boros from an AI assistant."""
