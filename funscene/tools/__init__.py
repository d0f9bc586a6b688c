"""The tools that an agent calls: request and result schemas, validation, and thin adapters."""
