"""The LangGraph graph that executes a task with a robot."""
