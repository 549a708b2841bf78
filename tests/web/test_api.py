import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest
from index_data import SOURCE_ROOT, result

NOTE = {"type": "reproduced", "body": "Same here", "observedNs": 2100}
REPORT = {"reason": "other", "detail": "A private remark"}


def closed(schema):
    """The schema, but refusing any member that it does not describe."""
    if isinstance(schema, list):
        return [closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    extra = {"additionalProperties": False} if "properties" in schema else {}
    return {key: closed(value) for key, value in schema.items()} | extra


def test_every_route_answers_as_the_openapi_file_says(site):
    openapi = site.api("/openapi.json")
    token = site.token("root", "--maintainer")
    fast, mid, slow, ours = map(site.run_id, ("fast", "mid", "slow", "warpmark"))
    called = set()

    def call(route, name="", query="", body=None):
        path = re.sub(r"\{\w+\}", name, route) + query
        ((method, described),) = openapi["paths"][route].items()
        if "security" in described:
            assert site.request(method.upper(), "/api/v1" + path).problem == (401, "TOKEN_REQUIRED")
        key = token if "security" in described else None
        get = method == "get"
        reply = site.get("/api/v1" + path, token=key) if get else site.post(path, body, token=key)
        ((kind, content),) = described["responses"][str(reply.status)]["content"].items()
        assert reply.headers.get_content_type() == kind
        called.add(route)
        if "schema" not in content:
            return reply.body
        schema = closed(content["schema"] | {"components": openapi["components"]})
        faults = jsonschema.Draft202012Validator(schema).iter_errors(reply.json)
        assert [(fault.json_path, fault.message) for fault in faults] == [], path
        return reply.json

    note = call("/runs/{id}/attestations", fast, body=NOTE)
    call("/runs/{id}/reports", fast, body=REPORT)
    for query in ("", "softmax", "softmax+rows=100", "mxfp4", "softmax+bad:key", "zzzz"):
        call("/search", query=f"?q={query}")
    call("/resolve/kernel", body={"operation": {"name": "softmax-w512"}})
    call("/resolve/kernel/batch", body={"requests": [{"query": "softmax"}, {"query": "sum"}]})
    call("/compare", body={"runs": [fast, ours, "missing"]})
    for run in call("/runs")["runs"] + call("/runs", query="?status=incorrect_numerical")["runs"]:
        call("/runs/{id}", run["id"])
        call("/implementations/{slug}", run["implementation"]["slug"], "?include=source")
    for operation in call("/operations")["operations"]:
        call("/operations/{slug}", operation["slug"])
    call("/projects/{slug}", "warpmark")
    call("/models/{slug}", call("/models")["models"][0]["slug"])
    samples = site.api(f"/runs/{ours}")["artifacts"][0]["digest"]
    assert b"samples_us" in call("/artifacts/{digest}", samples)
    call("/attestations/{id}/hide", note["id"])
    call("/corrections", body={"action": "retract", "runId": slow, "reason": "Wrong"})
    supersede = {"action": "supersede", "runId": fast, "supersedesRunId": mid, "reason": "Newer"}
    call("/corrections", body=supersede)
    call("/runs/{id}", slow)
    for name in ("records", "hardware", "sources", "coverage", "feed", "me", "reports"):
        call(f"/{name}")
    call("/exports/catalog.jsonl.zst")
    call("/openapi.json")

    assert called == set(openapi["paths"])
    table = (SOURCE_ROOT / "src/web/api.cpp").read_text()
    served = set(re.findall(r'\{"(?:GET|POST)", "([^"]+)"', table))
    assert served == {re.sub(r"\{\w+\}", "{}", route) for route in called}


def test_replies_are_what_the_command_prints(site, space):
    run = site.run_id("fast")
    assert site.api(f"/runs/{run}") == space.json("show", run)
    assert site.api("/operations/softmax-w512") == space.json("show", "softmax-w512")
    # An '=' in the query need not be encoded.
    served = site.api("/search?q=softmax+rows=256")
    assert served["groups"] == space.json("search", "softmax rows=256")["groups"]
    assert [row["primary"]["value"] for row in served["groups"]["exact"]] == [8000, 16000, 32000]


def test_source_comes_only_when_asked_for(site):
    assert "content" not in site.api("/implementations/kernelbot-sum-2")["sourceCode"]
    code = site.api("/implementations/kernelbot-sum-2?include=source")["sourceCode"]
    assert code["content"].endswith("num_warps = 8\n")
    assert code["diff"]["previousSlug"] == "kernelbot-sum-1"


def test_cursors_walk_a_list_once(site):
    seen, cursor = [], ""
    while cursor is not None:
        page = site.api(f"/runs?limit=4&cursor={cursor}")
        seen, cursor = seen + page["runs"], page["nextCursor"]
    assert seen == site.api("/runs?limit=200")["runs"] and len(seen) == 17


def test_bad_requests_name_their_cause(site):
    for path, problem in {
        "/runs/0123456789": (404, "RUN_NOT_FOUND"),
        "/runs/'%20OR%201=1--": (404, "RUN_NOT_FOUND"),
        "/implementations/none": (404, "IMPLEMENTATION_NOT_FOUND"),
        "/operations/none": (404, "OPERATION_NOT_FOUND"),
        "/nothing": (404, "NOT_FOUND"),
        "/runs?cursor=x": (400, "INVALID_CURSOR"),
        "/runs?limit=201": (400, "INVALID_LIMIT"),
        "/search?limit=5x": (400, "INVALID_LIMIT"),
        "/feed?since=soon": (400, "INVALID_SINCE"),
        "/search?q=%ff": (400, "BAD_REQUEST"),
        "/operations/%00": (400, "BAD_REQUEST"),
        "/compare": (405, "METHOD_NOT_ALLOWED"),
    }.items():
        assert site.get("/api/v1" + path).problem == problem, path
    for path, body in [
        ("/compare", {"runs": ["one"]}),
        ("/compare", {"runs": [1, 2]}),
        ("/resolve/kernel", {"unknown": 1}),
        ("/resolve/kernel/batch", {"requests": [{}] * 21}),
    ]:
        assert site.post(path, body).problem == (422, "INVALID_BODY"), body
    for text in ("{", "", "[" * 60000, '{"runs": 1, "runs": 2}'):
        assert site.request("POST", "/api/v1/compare", text).problem == (400, "INVALID_JSON")
    assert site.request("DELETE", "/api/v1/runs").headers["Allow"] == "GET"


def test_tokens_have_scopes_and_a_quota_and_can_be_revoked(site, space):
    notes = f"/runs/{site.run_id('fast')}/attestations"
    token = site.token("ada", "--quota", "3")
    assert site.post(notes, NOTE, token="ki_wrong").problem == (401, "TOKEN_REQUIRED")
    assert site.post(f"{notes}?token={token}", NOTE).problem == (401, "TOKEN_REQUIRED")
    assert site.post("/corrections", {}, token=token).problem == (403, "SCOPE_REQUIRED")
    assert site.post(notes, {"type": "other"}, token=token).problem == (422, "INVALID_BODY")
    assert site.post(notes, NOTE, token=token).status == 201
    assert site.post(notes, NOTE, token=token).problem == (429, "QUOTA_EXCEEDED")
    assert [note["author"] for note in space.table("attestations")] == ["ada"]
    space.run("token", "revoke", "ada")
    assert site.get("/api/v1/me", token=token).problem == (401, "TOKEN_REQUIRED")
    assert "no token is named" in space.refusal("token", "revoke", "ada")


def test_a_reply_for_a_token_is_never_given_to_others(site):
    assert site.api("/reports", token=site.token("root", "--maintainer")) == {"reports": []}
    assert site.get("/api/v1/reports").problem == (401, "TOKEN_REQUIRED")


def test_the_export_leaves_out_issue_reports(site, other_space):
    site.post(f"/runs/{site.run_id('fast')}/reports", REPORT, token=site.token())
    catalog = site.get("/api/v1/exports/catalog.jsonl.zst").body
    other_space.run("import", other_space.write("catalog.jsonl.zst", catalog))
    assert len(other_space.table("benchmark_runs")) == 18
    assert (len(site.space.table("reports")), other_space.table("reports")) == (1, [])


@pytest.mark.parametrize("cache_mib", ["0", "128"])
def test_every_change_shows_at_once(space, serve, cache_mib):
    site = serve("--cache-mib", cache_mib)

    def leaders():
        return [row["current"]["implementation"]["name"] for row in site.api("/records")["records"]]

    assert leaders() == []
    space.add(result("first", 2000))
    assert leaders() == leaders() == ["first"]
    space.add(result("second", 1000, day=2))
    assert leaders() == ["second"]
    retraction = {"action": "retract", "runId": site.run_id("second"), "reason": "Wrong"}
    site.post("/corrections", retraction, token=site.token("root", "--maintainer"))
    assert leaders() == ["first"]


def test_a_word_that_matched_nothing_finds_a_later_import(space, serve):
    site = serve("--cache-mib", "0")
    assert site.api("/search?q=soft")["mode"] == "none"
    space.add(result("first", 2000))
    assert site.api("/search?q=soft")["operation"]["slug"] == "softmax-w512"


def test_a_long_write_elsewhere_holds_up_no_read(site, space):
    token, run = site.token(), site.run_id("fast")
    other = sqlite3.connect(space.index)
    other.execute("BEGIN IMMEDIATE")
    assert site.api(f"/runs/{run}")["attestations"] == []
    assert site.post(f"/runs/{run}/attestations", NOTE, token=token).problem == (503, "INDEX_BUSY")
    other.rollback()
    assert site.post(f"/runs/{run}/attestations", NOTE, token=token).status == 201


def test_clients_at_once_each_get_their_own_reply(site):
    runs = [run["id"] for run in site.api("/runs")["runs"]]
    token = site.token()

    def visit(run):
        assert (
            site.post(f"/runs/{run}/attestations", NOTE | {"body": run}, token=token).status == 201
        )
        assert run in site.page(f"/runs/{run}").texts["notes"]
        return [note["body"] for note in site.api(f"/runs/{run}")["attestations"]]

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(visit, runs)) == [[run] for run in runs]
