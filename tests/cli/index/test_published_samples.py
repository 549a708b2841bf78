"""Against KernelIndex's published files, where a checkout has them beside it."""

import json
import subprocess


def catalog_lines(samples):
    (path,) = (samples / "export").glob("*.zst")
    return subprocess.check_output(["zstd", "-dc", path], text=True).rstrip("\n").split("\n")


def test_digests_keys_and_records_are_recomputed_equal(space, samples):
    lines = [json.loads(line) for line in catalog_lines(samples)]
    compared = {
        "operations": ["id", "semanticDigest"],
        "workloads": ["id", "workloadDigest"],
        "implementations": ["id", "implementationDigest"],
        "benchmark_runs": [
            "id",
            "runDigest",
            "protocolKey",
            "environmentKey",
            "correctnessKey",
            "comparisonKey",
            "primaryValue",
        ],
        "record_events": ["comparisonKey", "runId", "previousRunId", "cause", "at"],
    }

    def facts(rows, table):
        return {
            tuple(line["row"][name] for name in compared[table])
            for line in rows
            if line["table"] == table
        }

    theirs = {table: facts(lines, table) for table in compared}
    # The import is given none of the answers.
    for line in lines:
        for name in compared.get(line["table"], [])[1:]:
            del line["row"][name]
    space.add(line for line in lines if line["table"] != "record_events")
    ours = [
        json.loads(line) for line in space.run("export", "-o", "-").stdout.rstrip("\n").split("\n")
    ]
    assert [len(rows) for rows in theirs.values()] == [449, 5627, 4250, 7857, 2948]
    for table in compared:
        assert facts(ours, table) == theirs[table], table


def test_the_export_with_the_samples_on_top(space, samples):
    summary = space.json("import", samples / "export")
    assert [entry["count"] for entry in summary["skipped"]] == [1668]
    for slug, key, size, best in [
        ("002-fused-add-rmsnorm-h4096", "8ee21acd", 3, "7.20 µs"),
        ("019-mla-paged-prefill-causal-h16-ckv512-kpe64-ps1", "4622165f", 3, "36.0 µs"),
        ("031-nvfp4-grouped-query-attention-with-kv-repeat", "d5da0b10", 3, "297.2 µs"),
        ("gpumode-amd-mxfp4-mm", "8f626f19", 254, "4.35 µs"),
    ]:
        cohort = space.json("search", slug)["cohort"]
        assert (cohort["comparisonKey"][7:15], cohort["size"]) == (key, size)
        assert best in space.run("search", slug, "--limit", "1").stdout

    assert space.json("import", samples / "runs")["added"]["runs"] == 3
    shown = space.run(
        "show", "28f7f268481fad3c8093845c41a0a4aa7ad1a184e0b480488260d1795f43146c"
    ).stdout
    for fact in [
        "Stellar Flamingo on Fused add RMSNorm h4096",
        "bb652d2b3b9914d5960cfa0c5d74dd0440214b9a5659a0ae82bcbbeb8a170b33",
        "SOL 0.7953 · 4.70× reference · 14/14 cases faster",
        "suite of 14 cases · mean latency",
        "submission-1975",
        "NVIDIA B200 (sm_100)",
    ]:
        assert fact in shown
    assert "NVFP4 grouped query attention with KV repeat" in space.run("show", "fb420094").stdout
    assert space.json("show", "66fc69b5")["cohort"]["rank"] == 4

    for folder, values in [
        ("flashinfer", [7667, 7913, 7891]),
        ("kernelbot", [79544, 52112, 55827]),
    ]:
        before = len(space.table("benchmark_runs"))
        assert (
            not {"operations", "workloads", "protocols"}
            & space.json("import", samples / "import" / folder)["added"].keys()
        )
        assert [row["primaryValue"] for row in space.table("benchmark_runs")[before:]][:3] == values


def test_examples(space, samples):
    assert space.json("import", *(samples / "examples").glob("*.yaml"))["added"]["runs"] == 1
    invalid = list((samples / "examples" / "invalid").iterdir())
    assert len(invalid) == 4
    for path in invalid:
        assert path.name in space.refusal("manifest", "validate", path)
