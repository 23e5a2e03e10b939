"""The manual's examples run as written, and it leaves nothing out."""

import re
import shlex
import sys
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import r2_score

from marketplace import api
from marketplace.cli.help import SETTINGS
from marketplace.cli.main import _commands
from marketplace.config.compose import GROUPS, choices, composed, configure
from marketplace.dictionary import Dictionary
from marketplace.files import read_model
from marketplace.party.policy import Policy
from marketplace.study.result import Result
from tests.helpers import ROOT, first_model_alone, patients

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]


def text(page):
    return (DOCS / page).read_text()


def blocks(page, *headings):
    sections = re.split(r"^## ", text(page), flags=re.MULTILINE)
    chosen = [s for s in sections if not headings or s.startswith(headings)]
    found = re.findall(r"```(\w*)\n(.*?)```", "".join(chosen), flags=re.DOTALL)
    return [(language, code) for language, code in found if language in ("python", "sh")]


@pytest.fixture
def follow(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("PYTHONPATH", "")

    def run(found):
        names = {}
        for language, code in found:
            if file := re.match(r"# (\w+\.py)", code):
                Path(file[1]).write_text(code)
            elif language == "python":
                exec(code, names)
            else:
                for line in code.splitlines():
                    status, _, errors = cli(*shlex.split(line)[1:])
                    assert status == 0, errors
        return names

    return run


def test_the_tutorial_and_the_uses_of_its_model(follow):
    uses = blocks("predicting.md")[:1] + blocks("models.md", "Without")
    names = follow(blocks("tutorial.md") + uses)
    result, new = api.load_result("study"), pd.read_csv("new.csv")
    assert result.status == "bought" and f"Verdict: {result.verdict}." in text("tutorial.md")
    delivered = r2_score(new.mpg, pd.read_csv("answers.csv").prediction)
    assert result.predicted.low < delivered < result.predicted.high
    assert delivered > names["forest"].score(new.drop(columns="mpg"), new.mpg)
    assert pd.read_csv("scored.csv").weight.tolist() == new.weight.tolist()

    alone = api.predict(first_model_alone("study"), "new.csv")
    assert names["guesses"] == pytest.approx(alone, rel=1e-4)


@pytest.mark.parametrize(
    ("page", "headings", "rows"),
    [
        ("buying.md", ["The question"], 150),
        ("models.md", ["Your own PyTorch module"], 100),
        ("api.md", [], 90),
    ],
)
def test_an_example_on_the_tutorials_market(follow, page, headings, rows):
    follow(blocks("tutorial.md", "Make a market") + blocks(page, *headings))
    [found] = Path().glob("**/result.json")
    result = api.load_result(found.parent)
    assert sum(result.rows.values()) == rows and result.achieved.score < result.baseline.constant


def test_every_command_of_the_manual_is_understood():
    """Those of extending.md need its files, and test_extending.py runs them."""
    group, pages = _commands(), [page for page in PAGES if page.name != "extending.md"]
    code = "".join(code for page in pages for language, code in blocks(page) if language == "sh")
    lines = re.findall(r"^fedmarket (.*?)(?: &)?$", code, flags=re.MULTILINE)
    assert len(lines) > 20
    for line in lines:
        name, *words = shlex.split(line, comments=True)
        parsed = group.commands[name].make_context(name, words).params
        settings = [word for word in parsed.get("overrides") or [] if "=" in word]
        configure([word for word in settings if (name, word[:6]) != ("accept", "offer=")])


def test_the_settings_begin_with_those_of_the_help():
    first = re.findall(r"^\| `([\w.]+)` \|", text("settings.md").split("\n## ")[0], re.MULTILINE)
    assert first == [setting.partition("=")[0] for setting in SETTINGS["run"]]


def missing(names, page):
    return sorted(n for n in set(names) if not re.search(rf"[`=+]{re.escape(n)}[`.=]", text(page)))


def test_every_setting_command_and_result_field_is_in_the_manual():
    chosen = [(group, choice) for group in GROUPS for choice in choices(group)]
    names = [*_commands().commands, *Result.model_fields, *(choice for _, choice in chosen)]
    for group, choice in chosen:
        for key, value in composed([f"{group}={choice}"]).items():
            inner = value.keys() - {"name"} if isinstance(value, dict) else []
            names += [key, *(f"{key}.{name}" for name in inner)]
    assert missing([*names, *composed([])["model"]["args"]], "settings.md") == []


def test_every_rule_of_a_policy_is_in_the_manual():
    assert missing(Policy.model_fields.keys() - {"format"}, "selling.md") == []


def test_the_files_that_the_architecture_names_exist():
    paths = re.findall(r"`([\w/]+(?:\.py|/))`", text("architecture.md"))
    assert len(paths) > 30
    folders = ROOT, ROOT / "marketplace"
    assert [path for path in paths if not any((f / path).exists() for f in folders)] == []


def leads_somewhere(page, anchor):
    if not anchor:
        return page.exists()
    headings = re.findall(r"^#+ (.*)", page.read_text(), flags=re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_links_between_pages_lead_somewhere():
    links = [
        (page.parent / (target or page.name), anchor)
        for page in PAGES
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    assert len(links) > 10 and [link for link in links if not leads_somewhere(*link)] == []
    assert set(DOCS.glob("*.md")) <= {page for page, _ in links}


def test_the_rules_and_the_dictionary_of_the_manual_are_valid(follow):
    for number, code in enumerate(re.findall(r"```yaml\n(.*?)```", text("matching.md"), re.DOTALL)):
        Path(f"{number}.yaml").write_text(code)
    assert read_model(Path("0.yaml"), Dictionary).columns["sex"].codes["0"].meaning == "female"
    assert read_model(Path("1.yaml"), Policy).reading.recode["label"]["ill"] == "yes"
    for name in "buyer", "north":
        patients(len(name)).to_csv(f"{name}.csv", index=False)
    follow([(language, re.sub(" *#.*", "", code)) for language, code in blocks("matching.md")])
