import csv
import dataclasses
import json

import numpy as np
import pytest

from tests.fit.audit.examples import (
    ROWS,
    awkward_findings,
    inspected_findings,
    random_findings,
)
from wsc_jax.fit.audit.findings import Annotator, Findings
from wsc_jax.fit.audit.report import audit_files, describe
from wsc_jax.labels import WeakLabels


def written_table(findings, folder):
    (folder / "audit.csv").write_bytes(audit_files(findings)["audit.csv"])
    with (folder / "audit.csv").open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.reader(stream))


def test_the_table_has_every_image_most_suspect_first_and_no_formula(tmp_path):
    findings = awkward_findings(tmp_path, unreadable={"@cut.png": "empty file"})
    header, *rows = written_table(findings, tmp_path)
    assert header[:5] == ["file", "given", "suggested", "score", "reason"]
    assert [row[0].lstrip("'") for row in rows[:-1]] == [
        ROWS[row][0] for row in (1, 2, 3, 8, 0, 7, 5, 6, 4)
    ]
    assert rows[1][:3] == ["'=SUM(A1).png", "'=SUM(A1)", '["black or white"]']
    assert rows[-1] == ["'@cut.png", "", "", "0.0", "unreadable: empty file", *[""] * 6]
    assert not any(cell.startswith(("=", "+", "-", "@")) for row in rows for cell in row)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_neighbouring_scores_stay_apart(tmp_path, dtype):
    steps = np.arange(1, 4)
    score = np.concatenate([1 - steps * np.finfo(dtype).eps, 1e-30 / steps]).astype(dtype)
    findings = dataclasses.replace(random_findings(tmp_path, 6, 2), score=score)
    assert [dtype(row[3]) for row in written_table(findings, tmp_path)[1:]] == list(score)


@pytest.mark.parametrize("given", [[[]] * 3, [[0, 0]] * 3, [[0], [0], [1]]])
def test_a_folder_with_no_model_has_an_audit_that_suggests_nothing(tmp_path, given):
    labels, ask = WeakLabels.from_candidates(np.array(given, bool)), np.array([2, 1, 0])
    facts = {"root": tmp_path, "files": [*"xyz"], "class_names": "ab"[: len(given[0])], "ask": ask}
    findings = Findings.without_model(labels, **facts)
    _, *rows = written_table(findings, tmp_path)
    assert [(row[2], row[7], row[-1]) for row in rows] == [("", "", at) for at in ("2", "1", "")]
    assert json.loads(audit_files(findings)["audit.json"])["error_rate"] is None
    assert "Label next" in describe(findings, "", "")


def test_the_table_and_the_summary_name_outliers_and_twins(tmp_path):
    findings = inspected_findings(
        tmp_path, estimated_error_rate=0.2, error_rate_interval=np.float32([0.125, 0.5])
    )
    header, *rows = written_table(findings, tmp_path)
    assert header[5:] == [
        "outlier_score",
        "duplicate_group",
        "flagged",
        "looks_like",
        "group",
        "ask",
    ]
    cells = {row[0]: row[4:7] for row in rows}
    assert [cells[f"{row}.png"] for row in (0, 4, 5, 7, 8)] == [
        ["label agrees with the image; one of 2 twins; their labels conflict", "0.25", "0"],
        ["label agrees with the image; one of 3 twins; they cross splits", "0.25", "1"],
        ["label agrees with the image; outlier", "0.9", ""],
        ["checked by a person", "0.9", ""],
        ["excluded", "0.9", ""],
    ]
    summary = json.loads(audit_files(findings)["audit.json"])
    assert (summary["error_rate"], summary["error_rate_interval"]) == (0.2, [0.125, 0.5])
    assert (summary["flagged"], summary["outliers"]) == (2, 1)
    assert summary["duplicate_groups"][0] == {
        **{"group": 0, "files": ["0.png", "1.png"]},
        **{"labels_conflict": True, "crosses_splits": False},
    }
    cautious = json.loads(audit_files(dataclasses.replace(findings, caution="No."))["audit.json"])
    assert [cautious[k] for k in ("error_rate", "error_rate_interval", "caution")] == [
        *(None, None, "No.")
    ]


def test_what_was_not_looked_for_is_blank(tmp_path):
    findings = awkward_findings(tmp_path)
    assert {tuple(row[5:7]) for row in written_table(findings, tmp_path)[1:]} == {("", "")}
    files = audit_files(findings)
    assert list(files) == ["audit.csv", "audit.html", "audit.json"]
    summary = json.loads(files["audit.json"])
    assert summary["error_rate"] == pytest.approx(0.444, abs=1e-3)
    assert {summary[k] for k in ("error_rate_interval", "outliers", "duplicate_groups")} == {None}


def test_annotators_have_a_table_whose_names_stay_text(tmp_path):
    annotators = [
        Annotator("=cmd()", 12, 0.75, np.array([[0.9, 0.1], [0.4, 0.6]])),
        Annotator("second", 3, 0.5, None),
    ]
    table = audit_files(inspected_findings(tmp_path, annotators=annotators))["annotators.csv"]
    assert table.decode("utf-8-sig").splitlines() == [
        "annotator,answers,accuracy,often_mistakes,for",
        "'=cmd(),12,0.75,dog,cat",
        "second,3,0.5,,",
    ]


def test_what_is_said_leads_with_the_range_and_the_number_disputed(tmp_path):
    looks_like = np.array([0, 0, 1, 0, 1, 0, 1, 1, 0, 1, 1, 0])
    rate = {"estimated_error_rate": 0.001, "error_rate_interval": (0.0, 0.4)}
    findings = inspected_findings(tmp_path, looks_like=looks_like, **rate)
    said = describe(findings, "run/audit.html", "run/audit.csv")
    assert said.startswith("Between 0% and 40% of the labels")
    assert all(
        part in said for part in ("cannot be told apart", "disputes 4 of 11", "run/audit.html")
    )
    clean = dataclasses.replace(findings, error_rate_interval=(0.0, 0.004))
    assert describe(clean, "", "").startswith("Between 0.0% and 0.4% of")
    summary = json.loads(audit_files(findings)["audit.json"])
    assert said.startswith(summary["summary"])
    assert [summary[key] for key in ("disputed", "flagged", "probably_wrong")] == [4, 4, 2]
    flagged = [(row[0], row[8]) for row in written_table(findings, tmp_path) if row[7] == "yes"]
    assert flagged == [("1.png", "cat"), ("6.png", "dog"), ("9.png", "dog"), ("3.png", "cat")]


def test_groups_that_cross_the_splits_are_reported(tmp_path):
    groups = np.array([0, 0, -1, 1, 1, -1, -1, -1, 2, -1, -1, 2])  # Row 8 is excluded.
    findings = inspected_findings(tmp_path, groups=groups, named_groups=groups, group_names="abc")
    summary = json.loads(audit_files(findings)["audit.json"])
    assert summary["groups_across_splits"] == [{"group": "b", "files": ["3.png", "4.png"]}]
    assert "1 group lies in several splits" in describe(findings, "", "")
