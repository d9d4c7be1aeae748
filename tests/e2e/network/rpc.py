#!/usr/bin/python3
"""A gRPC server and its client, with bytes for messages: rpc.py serve PEM, or rpc.py call."""
import concurrent.futures
import os
import queue
import sys

import grpc


def echo(request, context):
    token = dict(context.invocation_metadata())["authorization"]
    print(token, flush=True)
    if request == b"fail":
        context.abort(grpc.StatusCode.NOT_FOUND, token)
    return token.encode()


def serve(path):
    pem = open(path, "rb").read()
    methods = {"Echo": grpc.unary_unary_rpc_method_handler(echo),
               "Talk": grpc.stream_stream_rpc_method_handler(lambda requests, _: requests)}
    server = grpc.server(concurrent.futures.ThreadPoolExecutor(),
                         [grpc.method_handlers_generic_handler(name, methods) for name in ("test.Open", "test.Shut")])
    server.add_secure_port("[::]:50051", grpc.ssl_server_credentials([(pem, pem)]))
    server.start()
    print("ready", flush=True)
    server.wait_for_termination()


def call():
    channel = grpc.secure_channel("good.test:50051", grpc.ssl_channel_credentials())
    options = {"metadata": [("authorization", os.environ["TOKEN"])], "timeout": 30}
    print(channel.unary_unary("/test.Open/Echo")(b"", **options).decode())

    outbox = queue.SimpleQueue()
    replies = channel.stream_stream("/test.Open/Talk")(iter(outbox.get, None), **options)
    for size in range(200):
        outbox.put(message := b"s" * size * size)
        assert next(replies) == message
    outbox.put(None)
    print(200 + len(list(replies)), "in step")

    for service in "Open", "Shut":
        try:
            channel.unary_unary(f"/test.{service}/Echo")(b"fail", **options)
        except grpc.RpcError as error:
            print(error.code().name, error.details().split("add ")[-1])


{"serve": serve, "call": call}[sys.argv[1]](*sys.argv[2:])
