"""The LangGraph agents for builds, conversations and robot tasks."""
