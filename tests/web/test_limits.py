import gzip
import socket

SOURCES = "/api/v1/sources"
HEAD = b"GET /api/v1/sources HTTP/1.1\r\nHost: localhost\r\n"
POST = b"POST /api/v1/compare HTTP/1.1\r\nHost: localhost\r\n"


def test_it_listens_on_loopback_and_keeps_its_port_to_itself(space, serve):
    host, port = serve().address
    assert host == "127.0.0.1"
    assert "Address already in use" in space.refusal("serve", "--port", port)
    assert "--port" in space.refusal("serve", "--port", 70000)
    assert "not an origin" in space.refusal("serve", "--allow-origin", "example.test")


def test_only_its_own_names_are_answered(serve):
    site = serve("--allow-host", "Kernels.test")
    for host in ("localhost", "LOCALHOST:9000", "127.0.0.1:1", "[::1]:80", "kernels.test:443"):
        assert site.get(SOURCES, Host=host).status == 200, host
    for host in ("other.test", "localhost.other.test", "127.0.0.1.other.test", "", "localhost/<b>"):
        assert site.get(SOURCES, Host=host).problem == (403, "HOST_NOT_ALLOWED"), host


def test_other_sites_can_neither_read_nor_write(serve):
    site = serve()
    token = site.token()
    assert site.get(SOURCES, Origin=site.url).status == 200
    for origin in ("https://other.test", "null", "http://127.0.0.1:1"):
        for reply in (
            site.get(SOURCES, Origin=origin),
            site.post("/runs/x/reports", {}, token=token, Origin=origin),
            site.request("OPTIONS", SOURCES, Origin=origin),
        ):
            assert reply.problem == (403, "ORIGIN_NOT_ALLOWED")
            assert "Access-Control-Allow-Origin" not in reply.headers


def test_an_allowed_origin_can_read(serve):
    site = serve("--allow-origin", "https://ours.test")
    for method, status in (("OPTIONS", 204), ("GET", 200)):
        reply = site.request(method, SOURCES, Origin="https://ours.test")
        assert reply.status == status
        assert reply.headers["Access-Control-Allow-Origin"] == "https://ours.test"
    assert "Access-Control-Allow-Origin" not in site.get(SOURCES).headers
    assert site.get(SOURCES, Origin="https://other.test").status == 403


def test_the_request_rate_is_limited(serve):
    replies = serve("--rate-limit", "3").exchange((HEAD + b"\r\n") * 50)
    assert replies.startswith(b"HTTP/1.1 200")
    assert b"HTTP/1.1 429" in replies and b"Retry-After: 1" in replies


def test_bodies_past_the_limit_are_refused_unread(serve):
    site = serve()
    compare = "/api/v1/compare"
    assert site.request("POST", compare, "{}".ljust(65536)).problem == (422, "INVALID_BODY")
    assert site.request("POST", compare, "{}".ljust(65537)).problem == (413, "BODY_TOO_LARGE")
    assert site.exchange(POST + b"Content-Length: 99999999999\r\n\r\n").startswith(b"HTTP/1.1 413")
    assert site.request("POST", compare, iter([b"{}"])).problem == (411, "LENGTH_REQUIRED")
    packed = site.request("POST", compare, gzip.compress(bytes(10**7)), Content_Encoding="gzip")
    assert packed.problem == (415, "UNSUPPORTED_BODY")


def test_heads_past_the_limit_are_refused(serve):
    site = serve()
    assert site.get(f"{SOURCES}?q={'a' * 9000}").problem == (414, "URL_TOO_LONG")
    assert site.get(f"/api/v1/search?q={'a' * 1001}").status == 400
    for headers in (b"A: b\r\n" * 10000, b"A: " + b"b" * 100000 + b"\r\n"):
        reply = site.exchange(HEAD + headers + b"\r\n")
        assert reply.startswith(b"HTTP/1.1 400") and b"32 KiB" in reply


def test_the_rest_of_a_refused_request_is_not_taken_for_another(serve):
    site = serve()
    second = HEAD + b"\r\n"
    assert site.exchange(second * 2).count(b"HTTP/1.1 200") == 2
    for first in (
        HEAD + b"Content-Length: %d\r\n\r\n" % len(second),
        POST + b"Content-Length: 0\r\nContent-Length: 5\r\n\r\n",
        POST + b"Content-Length: -1\r\n\r\n",
        POST + b"Content-Length: 500\r\n\r\n",
        b"NONSENSE\r\n\r\n",
    ):
        replies = site.exchange(first + second)
        assert replies.startswith(b"HTTP/1.1 400") and replies.count(b"HTTP/1.1 ") == 1, first
        assert b"Connection: close" in replies


def test_ranges_and_compression_are_not_served(serve):
    site = serve()
    whole = site.get("/about").body
    assert site.get("/about", Range="bytes=" + ",".join(["0-"] * 2500)).body == whole
    assert site.get("/about", Accept_Encoding="br, gzip").body == whole
    assert site.get(SOURCES, Range="bytes=0-1,9-3").problem == (400, "BAD_REQUEST")
    head = site.request("HEAD", "/about")
    assert (head.body, head.headers["Content-Length"]) == (b"", str(len(whole)))


def test_silent_clients_do_not_keep_others_out(serve):
    site = serve()
    silent = [socket.create_connection(site.address) for _ in range(100)]
    assert site.get(SOURCES).status == 200
    for connection in silent:
        connection.close()


def test_only_styles_and_the_icon_are_served_as_files(serve):
    site = serve()
    assert site.get("/assets/site.css").headers.get_content_type() == "text/css"
    for name in ("run.html", "../index.sqlite", "%2e%2e/site.css"):
        assert site.get(f"/assets/{name}").status == 404
