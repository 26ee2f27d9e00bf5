"""The agent's key, its enrolment and its readiness to trade."""
