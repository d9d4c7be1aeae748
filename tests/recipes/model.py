"""model.py CERTIFICATE KEY: a model's API that asks for one command and then stops.

It answers only requests that carry KEY."""
import http.server
import json
import ssl
import sys

COMMAND = 'echo "made with $API_KEY" >result'


def next_item(request):
    if any(item.get("type", "").endswith("_output") for item in request["input"]):
        return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    return {"type": "function_call", "call_id": "1", "name": "exec_command", "arguments": json.dumps({"cmd": COMMAND})}


class Model(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["Authorization"] != f"Bearer {sys.argv[2]}":
            self.send_error(401)
            return
        events = [{"type": "response.output_item.done", "item": next_item(request)},
                  {"type": "response.completed", "response": {"id": "1"}}]
        body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)


server = http.server.ThreadingHTTPServer(("", 443), Model)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(sys.argv[1])
server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()
