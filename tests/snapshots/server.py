"""Counts requests in an array, which a busy thread keeps checking."""
import http.server
import queue
import threading

import numpy

data = numpy.arange(1 << 20, dtype=numpy.float64)
total = data.sum()
questions, answers = queue.Queue(), queue.Queue()


def churn():
    while data.sum() == total:
        numpy.linalg.inv(numpy.eye(64) * 2)


def count():
    requests = 0
    while questions.get():
        requests += 1
        answers.put(requests if churner.is_alive() else -1)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        questions.put(True)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"%d" % answers.get())


churner = threading.Thread(target=churn)
churner.start()
threading.Thread(target=count).start()
http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
