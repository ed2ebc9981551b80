"""A second network namespace records into the first. Run under `unshare -n`, so that the first is the test's own."""

import os
import socket
import ssl
import subprocess
import threading
import unittest
from contextlib import suppress
from pathlib import Path

from host import LOCAL, Host, eventually, scratch, shell

SERVER, LAPTOP = "10.47.0.1", "10.47.0.2"


def relay(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_RDWR)


class TlsProxy(threading.Thread):
    """Passes connections to the server's loopback port, under a certificate of its own making."""

    def __init__(self, folder: Path, port: int) -> None:
        super().__init__(daemon=True)
        self.certificate, key = folder / "certificate.pem", folder / "key.pem"
        request = f"req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=kcap -addext subjectAltName=IP:{SERVER}"
        leaf = ["-addext", "basicConstraints=critical,CA:FALSE", "-keyout", key, "-out", self.certificate]
        subprocess.run(["openssl", *request.split(), *leaf], check=True, capture_output=True)
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(self.certificate, key)
        self.listener, self.port = socket.create_server((SERVER, 8443)), port

    def run(self) -> None:
        while True:
            threading.Thread(target=self.serve, args=self.listener.accept()[:1], daemon=True).start()

    def serve(self, plain: socket.socket) -> None:
        with (
            suppress(OSError),
            self.context.wrap_socket(plain, server_side=True) as client,
            socket.create_connection(("127.0.0.1", self.port)) as server,
        ):
            threading.Thread(target=relay, args=(server, client), daemon=True).start()
            relay(client, server)


class TwoNamespaces(unittest.TestCase):
    def setUp(self) -> None:
        self.assertEqual(Path("/proc/net/route").read_text().splitlines()[1:], [], "run under `unshare -n`")
        other = subprocess.Popen(["unshare", "--net", "sleep", "infinity"])
        self.addCleanup(other.wait)
        self.addCleanup(other.kill)
        namespace = f"/proc/{other.pid}/ns/net"
        eventually("the namespace exists", lambda: os.readlink(namespace) != os.readlink("/proc/self/ns/net"))
        inside = ["/usr/bin/nsenter", f"--net={namespace}"]
        shell("ip", "link", "add", "near", "type", "veth", "peer", "name", "far", "netns", str(other.pid))
        self.addCleanup(shell, "ip", "link", "delete", "near")
        for prefix, device, address in (([], "near", SERVER), (inside, "far", LAPTOP)):
            shell(*prefix, "ip", "address", "add", f"{address}/24", "dev", device)
            shell(*prefix, "ip", "link", "set", device, "up")
            shell(*prefix, "ip", "link", "set", "lo", "up")
        self.server, self.laptop = Host(self), Host(self, inside)

    def join(self, url: str, token: str, *flags: str) -> subprocess.CompletedProcess[str]:
        return self.laptop.attempt("setup", "--server-url", url, "--no-prompt", "--no-service", *flags, stdin=token)

    def test_plain_http_needs_consent_at_both_ends_and_an_outage_loses_nothing(self) -> None:
        listen = ["--listen", f"{SERVER}:9473"]
        self.assertIn("unencrypted", self.server.attempt(*LOCAL, *listen).stderr)
        self.server.run(*LOCAL, *listen, "--allow-http")
        token, url = self.server.run("machine", "create", "laptop"), f"http://{SERVER}:9473"
        history = self.laptop.prompt("history", "Net the cherries")
        self.assertIn("unencrypted", self.join(url, token).stderr)
        self.assertEqual(self.join(url, token, "--allow-http").returncode, 0)
        self.assertEqual(self.server.archived("history"), history)
        self.server.wait_for("live", self.laptop.prompt("live", "Pick the plums"))

        shell("ip", "link", "set", "near", "down")
        offline = self.laptop.prompt("live", "Stone the plums")
        self.assertIn("10.47.0.1", self.laptop.attempt("import", "--all", "--yes").stderr)
        self.assertNotEqual(self.server.archived("live"), offline)
        shell("ip", "link", "set", "near", "up")
        self.server.wait_for("live", offline)
        sessions = self.server.json("sessions", "--repo", "all", "--all")["items"]
        self.assertEqual([session["machine"] for session in sessions], ["laptop", "laptop"])

    def test_a_machine_records_through_a_tls_proxy_that_it_trusts(self) -> None:
        url = f"https://{SERVER}:8443"
        self.server.run(*LOCAL, "--public-url", url)
        proxy = TlsProxy(scratch(self), int(self.server.json("local", "status")["server_url"].rsplit(":", 1)[1]))
        proxy.start()
        token = self.server.run("machine", "create", "laptop", "--scope", "agent")
        self.assertIn("certificate", self.join(url, token).stderr)
        self.laptop.environment["SSL_CERT_FILE"] = str(proxy.certificate)
        self.assertEqual(self.join(url, token).returncode, 0)
        self.server.wait_for("live", self.laptop.prompt("live", "Press the apples"))
        eventually("the laptop finds it", lambda: self.laptop.found("apples") == ["live"])
