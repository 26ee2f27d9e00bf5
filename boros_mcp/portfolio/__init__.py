"""What an account holds, and how it came to hold it."""
