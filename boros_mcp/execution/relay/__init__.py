"""The route of calls that the agent signs and Boros's relay lands."""
