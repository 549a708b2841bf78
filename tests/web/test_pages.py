import csv
import io
import re
import shlex
from urllib.parse import urljoin

import pytest
from index_data import bench_line, result
from site_data import HOSTILE, SOURCE, Page, fill_with_hostile_text, submission


def crawl(site, *starts):
    """Every page that links lead to. Each link must work, and stay on the site or be https."""
    pages, queue = {}, list(starts)
    while queue:
        path = queue.pop()
        if path in pages:
            continue
        reply = site.get(path)
        assert reply.status == 200, path
        is_page = reply.headers.get_content_type() == "text/html"
        pages[path] = Page(reply.text) if is_page else None
        for tag, attributes, _ in pages[path].elements if is_page else ():
            link = attributes.get("href") or attributes.get("src")
            if link and not (tag == "a" and link.startswith("https://")):
                assert re.match(r"/(?!/)|[?#]", link), (path, link)
                queue.append(urljoin(path, link).split("#")[0])
    return {path: page for path, page in pages.items() if page}


def percent(element, name):
    return float(element[name].rstrip("%"))


def test_an_empty_index_says_what_to_do(serve):
    assert "warpmark bench" in crawl(serve(), "/", "/search")["/"].texts["main"]


def test_every_link_works_and_every_kind_of_page_is_reached(site):
    pages = crawl(site, "/")
    assert {re.split("[/?]", path)[1] for path in pages} == {
        *("", "about", "compare", "implementations", "operations", "projects", "records"),
        *("runs", "search"),
    }
    for path, page in pages.items():
        assert len(page.all("h1")) == 1, path
        ids = [found["id"] for _, found, _ in page.elements if "id" in found]
        assert len(ids) == len(set(ids)), path
        targets = [a["href"][1:] for a in page.all("a") if a["href"].startswith("#")]
        assert set(targets) <= set(ids), path


def test_users_text_stays_text(space, serve):
    fill_with_hostile_text(space)
    site = serve("--rate-limit", "100000")
    run = site.run_id(HOSTILE)
    note = {"type": "reproduced", "body": HOSTILE, "environmentSummary": HOSTILE}
    note["evidenceUrl"] = "https://a.test/" + HOSTILE.replace(" ", "")
    assert site.post(f"/runs/{run}/attestations", note, token=site.token(HOSTILE)).status == 201
    typed = "%22%3E%3Cimg%20src=x%20onerror=alert(1)%3E"
    asked = [
        f"/search?q=hostile+{typed}:1",
        f"/runs?status={typed}",
        f"/compare?run={typed}&run={run}",
    ]
    pages = crawl(site, "/", *asked)
    pages["error"] = Page(site.get(f"/runs/{typed}").text)
    for path, page in pages.items():
        assert [image["src"] for image in page.all("img")] == ["/assets/icon.svg"], path
        assert not any("onerror" in attributes for _, attributes, _ in page.elements), path
    for path in ("/", f"/runs/{run}", "/operations/hostile", "/implementations/kernelbot-sum-4"):
        assert HOSTILE in pages[path].texts["main"], path
    (repeat,) = (page.texts["repeat"] for page in pages.values() if "repeat" in page.texts)
    assert shlex.split(repeat.split("measured with:")[1])[-1] == HOSTILE


def test_exports_of_a_comparison_stay_text(space, serve):
    fill_with_hostile_text(space)
    site = serve()
    records = site.api("/operations/hostile")["records"]
    path = "/compare?" + "".join(f"run={row['runId']}&" for row in records)
    rows = list(csv.reader(io.StringIO(site.get(path + "format=csv").text)))
    assert rows[1] == ["implementation", "'" + HOSTILE, "'" + HOSTILE]
    assert rows[2:4] == [["result", "4.50 µs", "9.00 µs"], ["rank", "#1", "#2"]]
    for line in site.get(path + "format=md").text.splitlines()[2:]:
        unescaped = re.sub(r"\\.", "", line)
        assert unescaped.count("|") == 4 and "<" not in unescaped
    assert site.get(path + "format=json").json["comparable"]


def test_pages_forbid_scripts_and_frames(site):
    for path in ("/", "/nothing", "/implementations/kernelbot-sum-2/source"):
        headers = site.get(path).headers
        assert headers["Content-Security-Policy"].startswith("default-src 'none'; style-src 'self'")
        assert headers["X-Content-Type-Options"] == "nosniff"


def test_each_source_is_labelled_as_what_it_is(site, space):
    space.run(
        "bench", "--routine", "rmsnorm", "--batch_size", 1, "--hidden_size", 64, "--device", "cpu"
    )
    text = site.page("/").texts["main"]
    assert "Measured hereChecked and timed by warpmark on this machine.1 run" in text
    assert "NVIDIA SOL-ExecBenchA public leaderboard's figures, as it published them.3 runs" in text
    assert (
        "Imported warpmark resultsImported results, as they were recorded elsewhere.3 runs" in text
    )


@pytest.mark.parametrize(
    ("digest", "facts"),
    [
        (
            "28f7f268",
            [
                "8.52 µs",
                "SOL 0.7953 · 4.70× reference · 14/14 cases faster",
                "suite of 14 cases · mean latency",
                "bb652d2b3b9914d5",
                "submission-1975",
            ],
        ),
        ("fb420094", ["8.46 ms", "NVFP4 grouped query attention with KV repeat"]),
        ("66fc69b5", ["147.8 µs", "NVIDIA B200 (sm_100)", "The pass is the source's word"]),
    ],
)
def test_a_public_run_shows_its_published_facts(site, digest, facts):
    text = site.page(f"/runs/{digest}").texts["main"]
    assert [fact for fact in [*facts, "NVIDIA SOL-ExecBench"] if fact not in text] == []


def test_a_run_shows_its_rank_or_why_it_has_none(site):
    mid = site.run_id("mid")
    page = site.page(f"/runs/{mid}")
    assert page.texts["rank"] == "#2 of 3" and "Compare with #1" in page.texts["main"]
    assert "Compare with #1" not in site.page(f"/runs/{site.run_id('fast')}").texts["main"]
    retraction = {"action": "retract", "runId": mid, "reason": "It read stale inputs"}
    site.post("/corrections", retraction, token=site.token("root", "--maintainer"))
    page = site.page(f"/runs/{mid}")
    assert page.texts["rank"] == "Not ranked" and "It read stale inputs" in page.texts["main"]


def test_a_comparison_ranks_only_like_with_like(site):
    fast, slow = site.run_id("fast"), site.run_id("slow")
    text = site.page(f"/compare?run={fast}&run={slow}").texts["comparison"]
    assert re.findall(r"fastest|[\d.]+× slower", text) == ["fastest", "4.00× slower"]
    text = site.page(f"/compare?run={fast}&run={site.run_id('warpmark')}").texts["main"]
    assert "differ in operation" in text and "slower" not in text and "#1" not in text


def test_source_is_highlighted_unchanged_with_its_techniques_and_diff(site):
    page = site.page("/implementations/kernelbot-sum-2")
    assert "".join(page.texts.get(f"L{line}", "") for line in range(1, 6)) == SOURCE.format(8)
    styles = [[span["class"] for span in page.all("span", f"L{line}")] for line in range(1, 5)]
    assert styles == [["string"], ["string"], ["keyword", "comment"], ["number"]]
    assert page.all("a", "techniques")[1]["href"] == "#L4"
    assert [span["class"] for span in page.all("span", "diff")][3:5] == ["del", "add"]
    assert page.texts["verdict"] == "Vendorable"


@pytest.mark.parametrize(
    "code", ['"' * 99999, "'''" + "\\" * 99999, "#\n" * 50000, "é" * 300000], ids=range(4)
)
def test_odd_and_long_sources_are_served(space, serve, code):
    space.run("import", space.write("rows.json", {"rows": [submission(1, 1e-6, code)]}))
    site = serve()
    shown = site.get("/implementations/kernelbot-sum-1").text
    assert ("too long to show" in shown) == (len(code.encode()) > 512 * 1024)
    assert site.get("/implementations/kernelbot-sum-1/source").text == code


def test_charts_put_points_where_their_values_are(site):
    page = site.page("/operations/softmax-w512")
    # Rows 64 to 1024 across; 1 µs to 1 ms upwards. The leader is drawn last.
    leader = page.all("circle", "sweep")[-3:]
    assert [percent(dot, "cx") for dot in leader] == [0, 50, 100]
    assert [percent(dot, "cy") for dot in leader] == [89.97, 69.9, 49.83]
    # Days 1, 2 and 5; 2 µs to 10 µs.
    history = [(percent(dot, "cx"), percent(dot, "cy")) for dot in page.all("circle", "history")]
    assert history == [(0, 13.86), (25, 56.93), (100, 100)]

    page = site.page(f"/runs/{site.run_id('warpmark')}")
    assert [percent(bar, "height") for bar in page.all("rect", "samples")] == [25, 75, 25]
    assert "Measured: 0.000819 TFLOP/s, 0.87 GB/s" in page.texts["headroom"]


def test_samples_that_barely_differ_get_visible_bars_and_distinct_ticks(space, serve):
    space.add([bench_line(median_us=848.0, samples_us=[847.5 + i * 0.032 for i in range(21)])])
    site = serve()
    page = site.page(f"/runs/{site.run_id('warpmark')}")
    assert min(percent(bar, "width") for bar in page.all("rect", "samples")) > 2
    assert "846.0 µs847.0 µs848.0 µs849.0 µs" in page.texts["samples"]


def test_runs_measured_together_make_no_history(space, serve):
    space.add([bench_line(f"b{i}", 20.0 - i) for i in range(12)])
    page = serve().page("/operations/rmsnorm")
    assert "ranking" in page.texts and "history" not in page.texts


def test_charts_take_extreme_values(space, serve):
    extremes = ([5.0] * 9, [0.001, 1e9], [0, 0], [-1, 2], [1e300, 1])
    space.add(
        *(
            result(f"k{day}", nanoseconds, rows=rows, day=day)
            for day, nanoseconds in ((1, 2**52), (2, 1))
            for rows in (1, 2**40)
        ),
        [bench_line(f"b{i}", samples_us=each, flops=1e300) for i, each in enumerate(extremes)],
    )
    for path, page in crawl(serve("--rate-limit", "100000"), "/").items():
        for mark in page.all("circle") + page.all("rect") + page.all("line"):
            shares = [percent(mark, name) for name in mark if mark[name].endswith("%")]
            assert all(0 <= share <= 100 for share in shares), (path, mark)


def test_forms_need_a_token(site, space):
    run = site.run_id("fast")
    note = {
        "type": "reproduced",
        "body": "é = 1 & 2\r\n" * 150,
        "observedNs": "2100",
        "evidenceUrl": "",
    }
    assert site.submit(f"/runs/{run}/attestations", **note).status == 401
    assert site.submit(f"/runs/{run}/reports", reason="other", detail="Odd").status == 401
    reply = site.submit(f"/runs/{run}/attestations", **note, token=site.token())
    assert (reply.status, reply.headers["Location"]) == (303, f"/runs/{run}#notes")
    (stored,) = site.api(f"/runs/{run}")["attestations"]
    assert (stored["body"], stored["observedNs"]) == (note["body"], 2100)
    assert space.table("reports") == []
