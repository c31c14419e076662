import pandas as pd
import pytest

from icml25.harness import chapter, pages


@pytest.mark.parametrize(
    ("value", "text"),
    [(None, "–"), (0, "0"), (0.31104, "0.311"), (131.4, "131"), (2.72e8, "2.72e8"), (5e-5, "5e-5")],
)
def test_figures_have_three_digits(value, text):
    assert pages.figure_text(value) == text


def test_a_failure_stays_text_in_the_index(tmp_path):
    index = pages.write_index(tmp_path, {"toy": "<script>alert(1)</script>"}).read_text("utf-8")
    assert "&lt;script&gt;" in index
    assert "<script>" not in index


def test_a_damaged_report_does_not_break_the_index(tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/report.json").write_text('{"format": 1, "pap')
    assert "<h2>" not in pages.write_index(tmp_path, {}).read_text("utf-8")


def test_users_text_stays_text_in_a_chapter(monkeypatch):
    shown = []
    monkeypatch.setattr(chapter, "display", shown.append)
    chapter.show_table(pd.DataFrame({"<i>": ["<script>"]}, index=["<b>"]))
    assert all(tag not in shown[0].data for tag in ("<script>", "<i>", "<b>"))
    assert "&lt;script&gt;" in shown[0].data
