"""Conversations with a scene, and the LangGraph graph that answers one message."""
