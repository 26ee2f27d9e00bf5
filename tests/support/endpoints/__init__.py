"""Routes of Boros's API that the product never calls, and that tests read the sandbox by."""
