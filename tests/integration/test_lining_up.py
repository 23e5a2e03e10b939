"""Dictionaries, `match`, and the owner's confirmation: from other names and codes to one study."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from marketplace import api
from marketplace.config.compose import configure
from marketplace.dictionary import Dictionary
from marketplace.files import read_model
from marketplace.party.matches import matches
from marketplace.runtime.queue.client import Client, new_ticket
from marketplace.study.request import Instruction
from tests.helpers import BARE, QUICK, answer, codes, noted, on, result_in, set_policy, tables
from tests.market_site import Site, add_rules
from tests.unit.check.test_codes import patients

pytestmark = pytest.mark.usefixtures("rough_verdicts")


def north(rows):
    rows = rows.assign(
        sex=rows.sex.map({1: "M", 0: "F"}), chol=rows.chol / 38.67, pain=5 - rows.pain
    )
    return rows.rename(columns={"chol": "Cholesterol", "sex": "gender", "pain": "chest_pain"})


def south(rows):
    rows = rows.assign(age=rows.age * 12, sex=rows.sex + 1, smoker=1 * (rows.smoker == "yes"))
    rows = rows.assign(label=rows.label.map({1: "ill", 0: "well"}), tone=-rows.tone)
    return rows.rename(columns={"label": "outcome", "age": "AgeMonths", "chol": "lab7"}).iloc[
        :, ::-1
    ]


def drafted(cli, rows, *settings):
    rows.to_csv("buyer.csv", index=False)
    assert cli("inspect", "buyer.csv", "--dictionary", "d.yaml", *settings)[0] == 0
    return read_model(Path("d.yaml"), Dictionary)


def matched(cli, rows, *settings):
    rows.to_csv("own.csv", index=False)
    status, text, errors = cli("match", "own.csv", "d.yaml", *settings)
    assert status == 0, errors
    return text


def test_with_the_proposed_rules_a_market_gives_the_study_of_the_clean_one(cli):
    clean = {"north": patients(1), "south": patients(2), "buyer": patients(3)}
    other = clean | {"north": north(clean["north"]), "south": south(clean["south"])}
    markets = tables("clean", **clean), tables("other", **other)
    drafted(cli, clean["buyer"])
    for name in "north", "south":
        set_policy(Path("other"), name, matched(cli, other[name]))
    for market, out in zip(markets, "ab", strict=True):
        api.run(*market, *QUICK, budget=400, out=out)
    assert answer(result_in("b")) == answer(result_in("a"))
    assert result_in("b")["warnings"] == result_in("a")["warnings"]
    assert api.predict("b", "buyer.csv") == api.predict("a", "buyer.csv")
    again = matched(cli, other["north"], "--policy", "other/policies/north.yaml")
    assert again.startswith("# No rule is proposed")
    assert yaml.safe_load(again) == yaml.safe_load(Path("other/policies/north.yaml").read_text())


def test_a_file_that_lines_up_gets_no_rule_and_a_guess_is_only_a_comment(cli):
    rng = np.random.default_rng(0)
    drafted(cli, patients(3).assign(side=rng.integers(2, size=400)))
    own = patients(1, men=0.4, age=66).assign(side=rng.integers(2, size=400))
    assert yaml.safe_load(matched(cli, own)) == {"reading": {}}
    text = matched(cli, own.assign(side=own.side.map({0: "left", 1: "right"}), ward=own.age % 7))
    assert yaml.safe_load(text) == {"reading": {}}
    assert "In doubt, and so left out:\n#   recode: {side: " in text and "match for: ward." in text


def test_a_dictionary_that_was_written_by_hand_is_matched_by_its_words(cli):
    Path("d.yaml").write_text(
        "label: ill\ncolumns:\n  ill: {kind: category, codes: [no, yes]}\n"
        "  s: {meaning: sex, codes: {1: male, 2: female}}\n  chol: {unit: mg/dL}\n  note:\n"
    )
    rows = patients(1).assign(
        gender=lambda r: r.sex.map({1: "M", 0: "F"}), chol_mmol=lambda r: r.chol / 39
    )
    rules = yaml.safe_load(matched(cli, rows[["gender", "chol_mmol", "label"]]))["reading"]
    assert rules == {
        "label": "label",
        "rename": {"gender": "s", "chol_mmol": "chol"},
        "recode": {"label": {0: "no", 1: "yes"}, "s": {"F": 2, "M": 1}},
        "convert": {"chol": {"times": 38.67}},
    }


def test_survival_lines_up_with_its_event_and_its_unit_of_time(cli):
    def followed(seed):
        rows, rng = patients(seed), np.random.default_rng(seed)
        days = rng.exponential(900 / (1 + 3 * rows.label)).round() + 1
        return rows.drop(columns="label").assign(died=1 * (days < 700), days=days.clip(0, 700))

    assert drafted(cli, followed(3), "data.label=days", "data.event=died").event == "died"
    own = followed(1).assign(days=lambda r: r.days / 30.4375, died=lambda r: 1 - r.died)
    rules = yaml.safe_load(
        matched(cli, own.rename(columns={"days": "months"}), "data.label=months")
    )
    assert rules["reading"] == {
        "label": "months",
        "event": "died",
        "recode": {"died": {0: 1, 1: 0}},
        "convert": {"months": {"times": 30.4375}},
    }


def test_inspect_and_its_draft_heed_the_task(cli):
    rows = patients(3).assign(label=lambda r: r.pain.map({1: "2.1", 2: "2.10", 3: "3.5", 4: "3.5"}))
    found = drafted(cli, rows, "data.task=classification")
    assert list(found.columns["label"].codes) == ["2.1", "2.10", "3.5"]


def test_a_label_is_found_by_how_the_columns_go_with_it_or_else_is_asked_for(cli):
    drafted(cli, patients(3))
    assert "'v9', by how the other" in matched(cli, patients(1).rename(columns={"label": "v9"}))
    unrelated = np.random.default_rng(0).choice(["no", "yes"], 400)
    patients(1).drop(columns="label").assign(insured=unrelated).to_csv("own.csv", index=False)
    status, _, errors = cli("match", "own.csv", "d.yaml")
    assert status == 2 and "data.label=COLUMN" in errors


def test_a_draft_has_no_id_no_rare_code_and_no_row_s_value(cli):
    rows = patients(3).assign(
        patient_id=[f"P{n // 20}" for n in range(400)], cost=np.arange(400) * 1.0137
    )
    rows.loc[:8, "smoker"], rows.loc[0, "chol"] = "quit in 1987", 987.0
    found, text = drafted(cli, rows), Path("d.yaml").read_text()
    assert list(found.columns) == ["label", "sex", "pain", "tone", "age", "smoker", "chol", "cost"]
    assert list(found.columns["smoker"].codes) == ["no", "yes"] and "987" not in text
    assert found.columns["cost"].usual == pytest.approx(rows.cost.quantile([0.1, 0.5, 0.9]), abs=10)
    assert found.columns["tone"].correlation["1"] == pytest.approx(
        rows.tone.rank().corr(rows.label), abs=0.03
    )
    status, _, errors = cli("inspect", "buyer.csv", "--dictionary", "d.yaml")
    assert status == 2 and "d.yaml exists" in errors and Path("d.yaml").read_text() == text


def test_nothing_is_bought_from_a_seller_whose_columns_have_other_names():
    renamed = patients(1).rename(columns={"chol": "cholesterol", "sex": "gender"})
    market = tables("m", a=renamed, b=patients(2), buyer=patients(3))
    with pytest.raises(api.InputError, match=r"'a' .*{rename: {gender: sex, cholesterol: chol}}$"):
        api.run(*market, *BARE, budget=300)
    assert noted(api.value(*market), "check.renamed")[0].columns == ["sex", "chol"]
    set_policy(Path("m"), "a", "reading: {ignore: [cholesterol, gender]}")
    result = api.run(*market, *BARE, budget=300)
    assert not result.excluded and "column_lacking" in codes(result)


def test_the_catalog_shows_what_each_owner_has_published(cli):
    market = tables("m", a=patients(1), b=patients(2), buyer=patients(3))
    Path("m/dictionaries").mkdir()
    Path("m/dictionaries/a.yaml").write_text("columns: {chol: {unit: mg/dL, meaning: Total}}")
    sellers = json.loads(cli("catalog", *market, "--json")[1])["sellers"]
    assert (
        list(sellers["a"]["dictionary"]["columns"]) == ["chol"] and not sellers["b"]["dictionary"]
    )
    assert "mg/dL" in cli("catalog", *market)[1]
    Path("m/dictionaries/a.yaml").write_text("columns: {chol: {units: mg/dL}}")
    status, _, errors = cli("catalog", *market)
    assert status == 2 and "a.yaml: unknown entry 'columns.chol.units'" in errors


def hospitals():
    """North needs rules for the lab, and none for the shop, whose file is like its own."""
    site = Site({"north": "seller", "south": "seller", "lab": "buyer", "shop": "buyer"})
    frames = north(patients(1)), patients(2), patients(3), north(patients(4))
    for file, rows in zip(site.files.values(), frames, strict=True):
        rows.to_csv(file, index=False)
    return site


def asked(site, buyer, *settings, step="quote"):
    client, id = Client(site.kit(buyer)), new_ticket()
    client.ask(
        id,
        Instruction(command="run", step=step),
        configure(["runtime=remote", "budget=100", *settings]),
    )
    site.turn()
    return id, client.view(id)


def test_an_owner_confirms_rules_for_one_buyer_and_nothing_is_applied_before(cli):
    with hospitals() as site:
        kit = site.kit("north")
        before = asked(site, "lab")[1].result
        assert list(before.sellers) == ["south"] and "do not line up" in before.excluded["north"]
        [proposed] = matches(kit.state)
        assert "convert: {chol: {times: 38.67}}" in cli("status", kit.folder)[1]
        assert "needs its column's rename" in cli("confirm", kit.folder, proposed.id, 2)[2]
        assert cli("confirm", kit.folder, proposed.id)[0] == 0
        assert "it has changed" in cli("confirm", kit.folder, proposed.id)[2]

        id, lab = asked(site, "lab")
        assert not lab.result.excluded and not [c for c in codes(lab.result) if "check." in c]
        assert list(asked(site, "shop")[1].result.sellers) == ["north"]

        # The open quote keeps its rules.
        assert cli("withdraw", kit.folder, matches(kit.state)[0].id)[0] == 0
        Client(site.kit("lab")).ask(id, Instruction(command="run", step="accept"), None)
        site.turn()
        assert Client(site.kit("lab")).view(id).result.status == "bought"
        assert "north" in asked(site, "lab")[1].result.excluded


def test_the_buyer_s_own_dictionary_travels_and_a_private_draft_has_no_figures(cli):
    with hospitals() as site:
        for name in "north", "south":
            add_rules(site.kit(name).folder, "trusted: [lab]")
        asked(site, "lab", "release=dp", "release.epsilon=4")
        [found] = matches(site.kit("south").state)
        assert list(found.wanted.features) == ["sex", "pain", "tone", "age", "smoker", "chol"]
        assert not any(
            e.rows or e.usual or e.codes or e.correlation for e in found.wanted.columns.values()
        )
        drafted(cli, patients(3))
        text = Path("d.yaml").read_text().replace("predicts: ''", "predicts: Heart disease")
        (site.kit("lab").config / "dictionary.yaml").write_text(text)
        asked(site, "lab")
        assert "lab wants to predict: Heart disease." in cli("status", site.kit("south").folder)[1]


def test_predict_reads_as_the_study_did_and_gives_labels_back_as_written(cli):
    def rows(seed):
        income = np.random.default_rng(seed).integers(10, 90, 120) * 100
        cells = {"income": [f"{n:,}".replace(",", ".") for n in income], "rate": "1,25"}
        return pd.DataFrame(cells).assign(label=np.where(income > 5000, "0117", "117"))

    Path("m/sellers").mkdir(parents=True)
    for seed, name in enumerate(["sellers/a", "buyer"]):
        rows(seed).to_csv(f"m/{name}.csv", sep=";", index=False)
    api.train(*on("m"), *QUICK[1:], mixture={"a": 1}, budget=100, out="s")
    Path("new.csv").write_text("income;rate\n8.500;1\n1.500;1\n")
    assert cli("predict", "s", "new.csv")[1].split() == ["0117", "117"]
    assert cli("predict", "s", "new.csv", "data.decimal=point")[1].split() == ["117", "117"]
    assert "takes no budget" in cli("predict", "s", "new.csv", "budget=3")[2]
    assert api.load_model("s").predict(pd.DataFrame({"income": [8500], "rate": 1})).tolist() == [
        "0117"
    ]


def test_predict_prints_all_the_digits_that_matter(cli):
    frames = {n: patients(seed)[["tone"]] for seed, n in enumerate(["a", "buyer"])}
    market = tables(
        "m", **{n: own.assign(label=1.7e12 + 10 * own.tone) for n, own in frames.items()}
    )
    api.train(*market, *BARE[1:], mixture={"a": 1}, budget=100, out="s")
    printed = list(map(float, cli("predict", "s", "m/buyer.csv")[1].split()))
    assert (
        printed == pytest.approx(api.predict("s", "m/buyer.csv"), abs=1e-3) and np.std(printed) > 5
    )


def test_a_part_of_another_study_s_model_is_refused():
    market = tables("m", a=patients(1), buyer=patients(2))
    for seed in 0, 1:
        api.train(*market, *QUICK[1:], mixture={"a": 1}, budget=100, seed=seed, out=f"s{seed}")
    for name in "model", "trees", "blend":
        mixed = shutil.copytree("s0", name)
        shutil.copy(f"s1/{name}.safetensors", mixed)
        with pytest.raises(api.InputError, match=f"{name}.safetensors .*not of one study"):
            api.predict(mixed, "m/buyer.csv")


def test_a_market_goes_on_without_a_seller_that_has_words_for_numbers():
    with hospitals() as site:
        north(patients(1)).rename(columns={"gender": "sex"})[["sex", "label"]].to_csv(
            site.files["north"], index=False
        )
        result = asked(site, "lab")[1].result
        assert (
            list(result.sellers) == ["south"] and "'sex' holds numbers" in result.excluded["north"]
        )
