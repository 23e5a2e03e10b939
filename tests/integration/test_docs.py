"""The manual's examples run as written."""

import re
import shlex
import sys
from pathlib import Path

import pandas as pd
import pytest

from marketplace.config.compose import GROUPS, choices, composed
from marketplace.study.result import Result
from tests.helpers import ROOT, result_in


def blocks(page, *headings):
    sections = re.split(r"^## ", (ROOT / "docs" / page).read_text(), flags=re.MULTILINE)
    chosen = [s for s in sections if not headings or s.startswith(headings)]
    return re.findall(r"```(python|sh)\n(.*?)```", "".join(chosen), flags=re.DOTALL)


@pytest.fixture
def follow(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("PYTHONPATH", "")

    def run(found):
        names, printed = {}, []
        for language, code in found:
            if file := re.match(r"# (\w+\.py)", code):
                Path(file[1]).write_text(code)
            elif language == "python":
                exec(code, names)
            else:
                for line in code.splitlines():
                    status, output, errors = cli(*shlex.split(line)[1:])
                    assert status == 0, errors
                    printed.append(output)
        return names, printed

    return run


def test_the_table_your_own_model_and_plain_pytorch(follow):
    names, printed = follow(blocks("own-data.md", "Example: a table") + blocks("own-model.md"))
    result = result_in("clinics-study")
    assert result["cost"] <= 150 and result["mixture"]["east"] < 0.25
    assert result["achieved"]["score"] > 0.9
    assert names["guesses"] == printed[2].split()


def test_the_regression(follow):
    _, printed = follow(blocks("own-data.md", "Example: a regression"))
    result = result_in("diabetes-study")
    assert result["reachable"] and result["achieved"]["score"] < 5000
    assert len(printed[1].split()) == 140


def test_the_api(follow):
    names, _ = follow(blocks("api.md"))
    assert sum(names["result"].rows.values()) == 400 and "valued" in names


def test_a_quote_and_its_acceptance(follow):
    follow(blocks("market.md"))
    sold = pd.read_csv("sales.csv")
    assert result_in("study")["status"] == "bought" and sold.rows.sum() == 400


def test_every_setting_and_result_field_is_in_the_manual():
    page, config = (ROOT / "docs/settings.md").read_text(), composed([])
    names = [*config, *config["training"], *config["data"], *Result.model_fields]
    names += [choice for group in GROUPS for choice in choices(group)]
    assert [name for name in names if not re.search(rf"[`.]{name}[`.=]", page)] == []


def leads_somewhere(page, anchor):
    if not anchor:
        return page.exists()
    headings = re.findall(r"^#+ (.*)", page.read_text(), flags=re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_links_between_pages_lead_somewhere():
    links = [
        (page.parent / (target or page.name), anchor)
        for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    assert len(links) > 10 and [link for link in links if not leads_somewhere(*link)] == []
