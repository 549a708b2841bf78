"""A server on loopback, and an index with something for every page to show."""

import http.client
import json
import socket
from dataclasses import dataclass
from html.parser import HTMLParser
from urllib.parse import urlencode, urlsplit

from index_data import SOURCE_ROOT, bench_line, operation, result

# Stays text in a page, an attribute, a shell, a spreadsheet and a template.
HOSTILE = "=1+1 <img src=x onerror=alert(1)>\"'&amp;{{host}}|$(id)"
SOURCE = '"""A docstring\nof two lines."""\nimport triton  # </pre><script>\nnum_warps = {}\n'


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def problem(self):
        assert self.headers["Content-Type"] == "application/problem+json"
        assert self.json["status"] == self.status
        return self.status, self.json["code"]


class Server:
    def __init__(self, space, *flags):
        self.space = space
        self.process = space.start("serve", "--port", "0", *flags)
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        self.url = line.split()[-1].rstrip("/")
        self.address = urlsplit(self.url).hostname, urlsplit(self.url).port

    def stop(self):
        survived = self.process.poll() is None
        self.process.terminate()
        assert self.process.communicate()[1] == "" and survived

    def request(self, method, path, body=None, token=None, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        connection = http.client.HTTPConnection(*self.address, timeout=30)
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        reply = Reply(response.status, response.headers, response.read())
        connection.close()
        return reply

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, document, **options):
        return self.request("POST", "/api/v1" + path, json.dumps(document), **options)

    def submit(self, path, **fields):
        kind = "application/x-www-form-urlencoded"
        return self.request("POST", path, urlencode(fields), Content_Type=kind)

    def api(self, path, **options):
        reply = self.get("/api/v1" + path, **options)
        assert reply.status == 200, reply.text
        return reply.json

    def page(self, path):
        reply = self.get(path)
        assert reply.status == 200, path
        return Page(reply.text)

    def exchange(self, data):
        """All that comes back for raw bytes, until the server closes the connection."""
        with socket.create_connection(self.address, timeout=30) as connection:
            connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)
            return connection.makefile("rb").read()

    def token(self, name="ada", *flags):
        return self.space.run("token", "create", name, *flags).stdout.strip()

    def run_id(self, implementation):
        runs = self.api("/runs?limit=200")["runs"]
        return next(run["id"] for run in runs if run["implementation"]["name"] == implementation)


class Page(HTMLParser):
    """Elements as (tag, attributes, ids of the elements around it), and the text under each id."""

    VOID = frozenset({"meta", "link", "img", "input"})

    def __init__(self, html):
        super().__init__()
        self.elements, self.open, self.texts = [], [], {}
        self.feed(html)
        assert not self.open

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes), {name for _, name in self.open}))
        if tag not in self.VOID:
            self.open.append((tag, dict(attributes).get("id")))

    def handle_endtag(self, tag):
        assert self.open.pop()[0] == tag

    def handle_data(self, data):
        for name in {name for _, name in self.open}:
            self.texts[name] = self.texts.get(name, "") + data

    def all(self, tag, within=None):
        return [found for name, found, ids in self.elements if name == tag and within in ids]


def submission(number, score, code, user="grace"):
    row = {
        "submission_id": number,
        "problem_name": "sum",
        "user_id": 1,
        "user_name": user,
        "submission_time": f"2026-01-0{number}T00:00:00",
        "file_name": "sum.py",
        "code": code,
        "score": score,
        "passed": True,
        "runner": "B200_Host",
    }
    return {"row": row, "truncated_cells": []}


def fill(space):
    softmax = operation(labels={"tags": "model:tiny-1b"})
    space.add(
        *(
            result(name, nanoseconds * rows // 64, rows=rows, day=day, op=softmax)
            for name, nanoseconds, day in (("slow", 8000, 1), ("mid", 4000, 2), ("fast", 2000, 5))
            for rows in (64, 256, 1024)
        ),
        result("hopper", 3000, gpu="NVIDIA H100", op=softmax),
        [bench_line(samples_us=[4.9, 5.0, 5.0, 5.0, 5.1], flops=4096.0)],
        [bench_line("portable", 9.0), bench_line("wrong.cu", status="wrong_values")],
    )
    rows = [submission(1, 3e-6, SOURCE.format(4)), submission(2, 2e-6, SOURCE.format(8))]
    space.run("import", space.write("rows.json", {"rows": rows}), SOURCE_ROOT / "results/public")


def fill_with_hostile_text(space):
    op = operation("hostile", title=HOSTILE, description=HOSTILE)
    groups = [
        result(f"hostile-{day}", 9000 // day, rows=rows, gpu=HOSTILE, op=op, day=day)
        for day in (1, 2)
        for rows in (8, 64)
    ]
    for group in groups:
        group[2]["metadata"] |= {"title": HOSTILE, "description": HOSTILE}
    line = bench_line(HOSTILE, notes=[HOSTILE], command=["bench", "--case_tag", HOSTILE])
    space.run(
        "import",
        space.write("hostile.jsonl", [*(each for group in groups for each in group), line]),
        space.write(
            "bot.json", {"rows": [submission(n, 1 / n, HOSTILE * n, HOSTILE) for n in (3, 4)]}
        ),
        "--source",
        HOSTILE,
    )
