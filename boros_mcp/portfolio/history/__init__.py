"""An account's books: every event that changed its balance, added up or written out."""
