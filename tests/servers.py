"""Small servers on loopback that record who reaches them, and how."""

import base64
import json
import select
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from socketserver import StreamRequestHandler, ThreadingTCPServer

import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

LOOPBACK = "127.0.0.1"


@contextmanager
def _serving(server):
    server.daemon_threads, server.handle_error, server.seen = True, lambda *_: None, []
    server.port = server.server_address[1]
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    with server:
        try:
            yield server
        finally:
            server.shutdown()


class _Recorder(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        peer = self.connection.getpeercert() if isinstance(self.connection, ssl.SSLSocket) else None
        telling = ("authorization", "impersonate-")
        self.server.seen.append(
            {
                "path": self.path.partition("?")[0],
                "headers": sorted(
                    (k.lower(), v) for k, v in self.headers.items() if k.lower().startswith(telling)
                ),
                "client": peer and peer["subjectAltName"][0][1],
            }
        )
        status, body, *headers = self.server.answer(self)
        self.send_response(status)
        for header in (("Content-Type", "application/json"), *headers):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


def recorder(ca=None, *names, answer=lambda _: (200, {})):
    """With a CA it speaks TLS under these names, and accepts that CA's client certificates."""
    server = ThreadingHTTPServer((LOOPBACK, 0), _Recorder)
    server.answer = answer
    if ca:
        server.tls = tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.verify_mode = ssl.CERT_OPTIONAL
        ca.issue_cert(*names).configure_cert(tls)
        ca.configure_trust(tls)
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    return _serving(server)


class _Tunnel(StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        host, port = self._socks() if self.rfile.read(1) == b"\x05" else self._connect()
        self.server.seen.append(host)
        self.server.tunnels.append(self.connection)
        with socket.create_connection((LOOPBACK, port)) as upstream, suppress(OSError):
            ends = {self.connection: upstream, upstream: self.connection}
            while data := (ready := select.select(list(ends), [], [])[0][0]).recv(65536):
                ends[ready].sendall(data)

    def _connect(self):
        host, _, port = self.rfile.readline().split()[1].decode().rpartition(":")
        while line := self.rfile.readline().strip():
            if line.lower().startswith(b"proxy-authorization:"):
                self.server.logins.append(base64.b64decode(line.split()[-1]).decode())
        self.wfile.write(b"HTTP/1.1 %d -\r\n\r\n" % self.server.status)
        return host, int(port)

    def _socks(self):
        read = self.rfile.read
        read(read(1)[0])
        self.wfile.write(b"\x05\x00")
        host = read(read(1)[0]).decode() if read(4)[3] == 3 else socket.inet_ntoa(read(4))
        port = int.from_bytes(read(2))
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        return host, port


def proxy():
    """An HTTP and SOCKS5 proxy. It takes every host for loopback, so a made-up name works only through it."""
    server = ThreadingTCPServer((LOOPBACK, 0), _Tunnel)
    server.logins, server.status, server.tunnels = [], 200, []
    return _serving(server)


class BareCA:
    """Like `trustme.CA`, without the key identifiers and key usage that Python 3.13 insists on by default."""

    def __init__(self):
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "kubernetes")])
        self.pem = self._signed(self._name, x509.BasicConstraints(ca=True, path_length=None))
        self.encoded = base64.b64encode(self.pem).decode()

    def _signed(self, subject, extension):
        now, day = datetime.now(UTC), timedelta(days=1)
        builder = x509.CertificateBuilder(
            self._name, subject, self._key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        return (
            builder.add_extension(extension, critical=False)
            .sign(self._key, hashes.SHA256())
            .public_bytes(Encoding.PEM)
        )

    def issue_cert(self, address):
        subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "server")])
        certificate = self._signed(
            subject, x509.SubjectAlternativeName([x509.IPAddress(ip_address(address))])
        )
        key = self._key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        return trustme.LeafCert(key, certificate, [])

    def configure_trust(self, tls):
        tls.load_verify_locations(cadata=self.pem.decode())
