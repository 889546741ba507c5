import os
import ssl
import subprocess

import httpx
import pytest

from programs import accepts, eventually, find, free_port
from support import ROOT
from tensorkem.service.client import Client, ServiceError
from tensorkem.service.local import LocalServer, self_signed


def handshake(openssl, address, *options):
    offered = ["-groups", "X25519MLKEM768:X25519", "-alpn", "h2"]
    return openssl("s_client", "-connect", address, *offered, *options, input=b"")


def web(url, ca, *identity):
    context = ssl.create_default_context(cafile=ca)
    if identity:
        context.load_cert_chain(*identity)
    return httpx.get(f"{url}/readyz", verify=context, trust_env=False).text


def test_mutual_tls_with_a_hybrid_exchange(tmp_path, openssl):
    (ca, key), member = self_signed(tmp_path), self_signed(tmp_path, "member")
    stranger = self_signed(tmp_path, "stranger")
    tls = {"tls_certificate": ca, "tls_key": key, "tls_client_ca": member[0]}
    with LocalServer(tmp_path, device="cpu", **tls) as server:
        identity = "-cert", member[0], "-key", member[1]
        assert b"group: X25519MLKEM768" in handshake(openssl, server.grpc, *identity)
        if ssl.OPENSSL_VERSION_INFO < (3, 5):
            assert "no post-quantum key exchange" in server.log.read_text()
        else:
            address = server.http.removeprefix("https://")
            assert b"group: X25519MLKEM768" in handshake(openssl, address, *identity)

        def keys(certificate=None, key=None):
            options = {"ca": ca, "certificate": certificate, "key": key, "attempts": 1}
            with Client(server.grpc, server.token, **options) as client:
                return client.list_keys()

        assert (keys(*member), web(server.http, ca, *member)) == ([], "ready\n")
        for identity in stranger, ():
            with pytest.raises(ServiceError):
                keys(*identity)
            with pytest.raises((httpx.TransportError, ssl.SSLError)):
                web(server.http, ca, *identity)


def test_the_proxy_gives_http_a_hybrid_exchange(server, scratch, openssl):
    traefik, port = find(os.environ.get("TENSORKEM_TRAEFIK", "traefik")), free_port()
    self_signed(scratch)
    shipped = (ROOT / "deploy/traefik-routes.toml").read_text()
    (scratch / "traefik-routes.toml").write_text(
        shipped.replace("http://127.0.0.1:8750", server.http)
    )
    options = [f"--entrypoints.https.address=127.0.0.1:{port}", "--global.checknewversion=false"]
    proxy = subprocess.Popen([traefik, *options, "--providers.file.filename=traefik-routes.toml"])
    try:
        eventually(lambda: accepts(port))
        request = b"GET /readyz HTTP/1.0\r\nHost: localhost\r\n\r\n"
        connect = "s_client", "-connect", f"127.0.0.1:{port}", "-ign_eof", "-ignore_unexpected_eof"
        eventually(lambda: b"ready\n" in openssl(*connect, input=request))
        assert b"group: X25519MLKEM768" in openssl(*connect, input=request)
        with pytest.raises(AssertionError, match="handshake failure"):
            openssl(*connect, "-groups", "X25519", input=request)
    finally:
        proxy.terminate()
        proxy.wait()
