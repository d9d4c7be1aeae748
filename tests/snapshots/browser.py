"""browser.py EXPRESSION: prints its value in the page that Chromium has open, by DevTools."""
import json
import sys
import urllib.request

import websocket

pages = json.load(urllib.request.urlopen("http://127.0.0.1:9222/json", timeout=60))
address = next(page for page in pages if page["type"] == "page")["webSocketDebuggerUrl"]
connection = websocket.create_connection(address, timeout=60, suppress_origin=True)
parameters = {"expression": sys.argv[1], "awaitPromise": True}
connection.send(json.dumps({"id": 1, "method": "Runtime.evaluate", "params": parameters}))
print(json.loads(connection.recv())["result"]["result"]["value"])
