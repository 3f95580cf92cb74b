"""IMDSv2, as far as cloud-init needs it. It has no hop limit, so only the firewall can block."""

import os
import socket
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PAGES = {
    "meta-data": b"instance-id",
    "meta-data/instance-id": b"i-0123456789abcdef0",
    "dynamic/instance-identity": b"document",
    "dynamic/instance-identity/document": b'{"region": "us-east-1"}',
    "user-data": Path("/dev/vdb").read_bytes().rstrip(b"\0"),
}


class Handler(BaseHTTPRequestHandler):
    def do_PUT(self):
        self.reply(200, b"token")

    def do_GET(self):
        page = PAGES.get(self.path.strip("/").partition("/")[2])
        if self.headers["X-aws-ec2-metadata-token"] != "token":
            return self.reply(401, b"")
        return self.reply(200 if page else 404, page or b"")

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    address_family = socket.AF_INET6

    def server_bind(self):
        self.socket.bind(self.server_address)  # The stock one would look its own name up.


with Server(("::", 80), Handler) as server, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as up:
    up.sendto(b"READY=1", os.environ["NOTIFY_SOCKET"])
    server.serve_forever()
