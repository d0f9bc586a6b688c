"""User interfaces: the command line, the web server, the MCP server and batch builds."""
