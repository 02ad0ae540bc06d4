"""The E2 agent."""
