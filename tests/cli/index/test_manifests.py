import json

import pytest
from index_data import digest, manifest, operation, result

PROJECT = """\
# A comment.
apiVersion: kernelindex.dev/v1alpha1
kind: SoftwareProject
metadata:
  name: kernels
spec:
  name: Kérnels
"""


def changed(document, path, value):
    document = json.loads(json.dumps(document))
    *parents, key = path.split(".")
    target = document
    for parent in parents:
        target = target[int(parent) if parent.isdigit() else parent]
    target[key] = value
    return document


def digest_of(space, name, content):
    return space.run("manifest", "digest", space.write(name, content)).stdout.strip()


@pytest.mark.parametrize(
    "text",
    [
        PROJECT,
        PROJECT.replace("\n", "\r"),
        "\ufeff" + PROJECT.replace("\n", "\r\n"),
        "\n\n---\n" + PROJECT.replace("name: kernels", "name: other") + "\n---\n",
    ],
)
def test_digest_covers_only_the_spec(space, text):
    expected = digest(manifest("SoftwareProject", "any", {"name": "Kérnels"}))
    assert digest_of(space, "project.yaml", text) == expected


@pytest.mark.parametrize(
    ("written", "nanoseconds"),
    [("8.2 ms", 8_200_000), ("0.008ms", 8000), ("1.5 µs", 1500), ("2 s", 2 * 10**9), (7.0, 7)],
)
def test_durations_are_exact(space, written, nanoseconds):
    assert digest_of(space, "run.json", result("k", written)[0]) == digest(
        result("k", nanoseconds)[0]
    )


def test_support_lists_are_sets(space):
    revision = result("k", 1)[2]
    written = changed(revision, "spec.support.dtypes", ["fp32", "bf16", "fp32"])
    normal = changed(revision, "spec.support.dtypes", ["bf16", "fp32"])
    assert digest_of(space, "revision.json", written) == digest(normal)


RUN = result("k", 1)[0]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (changed(RUN, "spec.timing.speed", 1), 'spec.timing has the unknown field "speed"'),
        (changed(RUN, "spec.workloadDigest", "md5:1"), "spec.workloadDigest must be sha256:"),
        (changed(RUN, "spec.timing.latencyNs", {"p95": 1}), "needs a median or a mean"),
        (changed(RUN, "spec.timing.latencyNs.median", "0.5 ns"), "not a whole number of nano"),
        (changed(RUN, "spec.timing.latencyNs.confidence95", [2, 1]), "must be [low, high]"),
        (changed(RUN, "spec.observedAt", "2026-02-30T00:00:00Z"), "not a real date"),
        (changed(RUN, "metadata.sourceRefs", [{"url": "javascript:1"}]), "an https URL"),
        (changed(RUN, "kind", "Run"), 'unknown kind "Run"'),
        (changed(operation(), "spec.axes.rows.role", "constant"), "lacks its value"),
        (changed(operation(), "spec.inputs.0.scalar", {"dtype": "fp32"}), "a tensor or a scalar"),
        (
            changed(
                operation(),
                "spec.axes.half",
                {"role": "derived", "type": "integer", "expression": "depth // 2"},
            ),
            "depth, which is not an axis",
        ),
    ],
)
def test_a_bad_manifest_is_refused_with_its_cause(space, document, message):
    assert message in space.refusal("manifest", "validate", space.write("bad.json", document))


def alias_bomb():
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 4)}]" for n in range(1, 24)]
    return "a0: &a0 [x]\n" + "\n".join(levels)


HOSTILE = {
    "twice.yaml": (PROJECT + "  name: again\n", 'duplicate key "name"'),
    "twice.json": ('{"kind": 1, "kind": 2}', 'duplicate key "kind"'),
    "tag.yaml": (PROJECT.replace("Kérnels", "!env HOME"), "custom tag !env"),
    "number.yaml": (PROJECT.replace("Kérnels", "1.10"), "put it in quotes"),
    "latin1.yaml": (PROJECT.encode("latin-1"), "must be UTF-8"),
    "wide.yaml": (PROJECT.encode("utf-16"), "save it as UTF-8"),
    "aliases.yaml": ("a: &a 1\nb: [" + "*a, " * 101 + "]", "more than 100 aliases"),
    "bomb.yaml": (alias_bomb(), "aliases expand to more than 1 MiB"),
    "loop.yaml": ("a: &a [*a]", "complete earlier value"),
    "comma.yaml": (",", "bad YAML"),
    "deep.yaml": ("a: " + "[" * 9999 + "]" * 9999, "more than 64 levels"),
    "deep.json": ("[" * 100_000, "more than 64 levels"),
    "large.yaml": (PROJECT + "#" * 2**20, "at most 1 MiB"),
    "empty.yaml": ("", "holds no manifest"),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_a_bad_file_is_refused_with_its_cause(space, name):
    content, message = HOSTILE[name]
    error = space.refusal("manifest", "validate", space.write(name, content))
    assert message in error and name in error


def test_schema_lists_the_fields(space):
    schema = json.loads(space.run("manifest", "schema", "SoftwareProject").stdout)
    assert schema["properties"]["spec"]["required"] == ["name"]
    assert schema["properties"]["spec"]["additionalProperties"] is False


def test_manifests_import_in_any_order_and_only_once(space):
    documents = result("k", 100)
    assert space.add(documents)["added"]["runs"] == 1
    again = space.add(documents[::-1])
    assert again["added"] == {} and again["known"]["runs"] == 1


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (result("b", 1, rows=7)[0], "neither in this import nor in the index"),
        (operation(width=1), "softmax-w512 already stands for"),
        (
            {**RUN, "spec": {k: v for k, v in RUN["spec"].items() if k != "timing"}},
            "needs a timing",
        ),
        (
            {"run": RUN, "protocol": result("k", 1)[3], "environment": result("k", 1, gpu="L4")[4]},
            "environmentDigest is not",
        ),
    ],
)
def test_one_bad_manifest_stops_the_whole_import(space, bad, message):
    path = space.write("all.jsonl", [*result("k", 100), bad])
    assert message in space.refusal("import", path)
    assert space.table("operations") == []
