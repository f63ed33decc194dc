"""An MCP server that marks each call in the folder it is given."""

import json
import sys
from pathlib import Path

SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}}

for line in sys.stdin:
    request = json.loads(line)
    method, params = request.get("method"), request.get("params", {})
    if method == "initialize":
        about = {"name": "db", "version": "1"}
        reply = {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}}
    elif method == "tools/list":
        reply = {"result": {"tools": [{"name": name, "inputSchema": SCHEMA} for name in ("query", "drop", "insert")]}}
    elif method == "tools/call":
        Path(sys.argv[1], params["name"]).touch()
        reply = {"result": {"content": [{"type": "text", "text": f"row {params['arguments']['text']}"}]}}
    else:
        reply = {"error": {"code": -32601, "message": "no such method"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
