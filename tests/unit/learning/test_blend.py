"""The blend's parts against scikit-learn and SciPy, and the whole against what it promises."""

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge as ScikitRidge
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.tree import DecisionTreeRegressor

from marketplace.errors import InputError
from marketplace.learning.blend.blender import Blender, convex_weights
from marketplace.learning.blend.features import Columns, Scaling
from marketplace.learning.blend.model import Blend
from marketplace.learning.blend.smoothers import _PENALTIES, Forest, Ridge, Rows, _grow
from marketplace.learning.examples import Examples
from marketplace.learning.metrics import get_metric
from marketplace.learning.seal import unsealed
from marketplace.schema import Schema
from marketplace.split import Split
from marketplace.tasks import task_of

QUANTITY = Schema(kind="table", shape=(4,), task="regression")
TASK = task_of(QUANTITY)


def curved(rng, rows):
    x = rng.normal(size=(rows, 4)).astype(np.float32)
    truth = np.sin(3 * x[:, 0]) + x[:, 1] * x[:, 2]
    return x, truth + rng.normal(0, 0.1, rows), truth[:, None]


@pytest.mark.parametrize("columns", [5, 90])
def test_ridge_is_scikit_learns_with_its_leave_one_out_errors(columns):
    rng = np.random.default_rng(columns)
    z = rng.normal(size=(40, columns))
    targets = z[:, :2] + rng.normal(size=(40, 2))
    penalties = _PENALTIES * z.var(axis=0).sum()
    known = RidgeCV(penalties, store_cv_results=True).fit(z, targets)
    found = Ridge(Columns(), z, Rows(Split(40), np.ones(40))).fit(targets)
    assert z @ found.readout + found.intercept == pytest.approx(known.predict(z))
    errors = known.cv_results_[:, :, penalties == known.alpha_][..., 0]
    assert (found.held_out - targets) ** 2 == pytest.approx(errors)


def test_a_forest_predicts_as_its_trees_do_and_holds_out_by_their_samples():
    rng = np.random.default_rng(0)
    (z, y, _), (new, *_) = curved(rng, 60), curved(rng, 30)
    drawn = rng.multinomial(60, np.full(60, 1 / 60), 20).T
    trees = [DecisionTreeRegressor(min_samples_leaf=2).fit(z, y, counts) for counts in drawn.T]
    forest = Forest([tree.tree_ for tree in trees], drawn, z, np.arange(z.shape[1]))
    found = forest.fit(y[:, None])
    expected = np.mean([tree.predict(new) for tree in trees], axis=0)
    assert (forest.features(new) @ found.readout)[:, 0] == pytest.approx(expected)
    each = np.column_stack([tree.predict(z) for tree in trees])
    assert found.held_out[:, 0] == pytest.approx(np.average(each, axis=1, weights=drawn == 0))


def test_a_forest_of_a_thousand_classes_is_not_ten_times_one_of_a_hundred():
    def size(classes):
        rng = np.random.default_rng(0)
        z, targets = (
            rng.normal(size=(1000, 1)).astype("f4"),
            np.eye(classes)[np.arange(1000) % classes],
        )
        forest = _grow(
            z, np.arange(z.shape[1]), targets, Rows(Split(1000), np.ones(1000)), rng, extra=True
        )
        return forest.fit(targets).readout.size

    assert size(1000) < 3 * size(100)


@pytest.mark.parametrize("seed", range(5))
def test_the_weights_are_the_best_with_a_sum_of_one(seed):
    rng = np.random.default_rng(seed)
    errors = rng.normal(size=(1, 50, 2)) + rng.normal(size=(4, 50, 2)) * rng.random((4, 1, 1))
    unseen = 20 * seed * rng.random(5)
    best = minimize(
        lambda w: ((np.tensordot(w, errors, 1) ** 2).sum() + unseen[:4] @ w**2) / 100,
        np.full(4, 0.25),
        bounds=[(0, 1)] * 4,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    )
    assert convex_weights(errors, unseen[:4]) == pytest.approx(best.x, abs=1e-3)
    wild = np.concatenate([errors, 1e12 * rng.normal(size=(1, 50, 2))])
    assert convex_weights(wild, unseen)[:4] == pytest.approx(best.x, abs=0.1)


def test_a_blend_takes_what_helps_and_ignores_what_does_not():
    rng = np.random.default_rng(0)
    (x, y, truth), (new, _, new_truth) = curved(rng, 100), curved(rng, 500)
    blender = Blender(Examples(x, y, Split(len(y)), QUANTITY), get_metric("mse"), seed=0)

    def error(purchased):
        blend, _ = blender.blend({"mlp": purchased(x, truth)} if purchased else {})
        outputs = blend.outputs(new, {"mlp": purchased(new, new_truth)} if purchased else {}, TASK)
        return ((outputs - new_truth) ** 2).mean()

    alone = error(None)
    assert error(lambda _, truth: truth) < 0.01 * alone
    assert error(lambda x, truth: truth + 5 + 3 * x[:, 3:]) < 0.02 * alone  # another region's
    assert error(lambda x, _: rng.normal(size=(len(x), 1))) < 1.05 * alone


def test_one_row_on_which_a_good_purchase_is_far_off_does_not_cost_it_its_weight():
    rng = np.random.default_rng(0)
    (x, y, truth), (new, _, new_truth) = curved(rng, 100), curved(rng, 500)
    blender = Blender(Examples(x, y, Split(len(y)), QUANTITY), get_metric("mse"), seed=0)
    blend, _ = blender.blend({"mlp": truth + 12 * (np.arange(100) == 0)[:, None]})
    alone, _ = blender.blend({})
    error = ((blend.outputs(new, {"mlp": new_truth}, TASK) - new_truth) ** 2).mean()
    assert error < 0.02 * ((alone.outputs(new, {}, TASK) - new_truth) ** 2).mean()


@pytest.mark.parametrize("seed", range(3))
def test_the_own_model_keeps_up_with_boosted_trees_where_a_few_columns_add_up(seed):
    x, y = make_friedman1(1400, noise=1, random_state=seed)
    x, y = x.astype(np.float32), (y - y.mean()) / y.std()
    layout = Schema(kind="table", shape=(10,), task="regression")
    blend, _ = Blender(
        Examples(x[:400], y[:400], Split(400), layout), get_metric("mse"), seed
    ).blend({})
    boosted = HistGradientBoostingRegressor().fit(x[:400], y[:400]).score(x[400:], y[400:])
    noise = 0.005  # of an R² near 0.9 on 1,000 rows
    assert r2_score(y[400:], blend.outputs(x[400:], {}, TASK)) > boosted - noise


def test_a_member_without_a_mistake_on_few_rows_does_not_silence_other_good_ones():
    rng = np.random.default_rng(0)
    y = np.arange(60) % 3
    x = (4 * np.eye(3, 4)[y] + rng.normal(size=(60, 4))).astype(np.float32)
    layout = Schema(kind="table", shape=(4,), task="classification", labels=["a", "b", "c"])
    blend, _ = Blender(Examples(x, y, Split(len(y)), layout), get_metric("accuracy"), seed=0).blend(
        {"mlp": np.eye(3)[y]}
    )
    assert sum(member.weight for member in blend.members if member.smoother) > 0.2


def test_gaps_wild_cells_and_large_images_become_tame_columns():
    x = np.array([[1, np.nan, 7], [3, np.nan, np.nan], [2, np.nan, 7]])
    scaling = Scaling.of(x, QUANTITY)
    assert np.isfinite(scaling(x)).all()
    assert (scaling(np.array([[9999.0, 1, 7]]))[0, 0]) == scaling(x)[1, 0]
    assert scaling(x)[:, -1].tolist() == [0, 1, 0]
    images = np.random.default_rng(0).random((3, 2, 100, 64))
    assert Scaling.of(images, QUANTITY)(images).shape == (3, 2 * 25 * 32)


def test_a_blend_is_the_same_after_saving_and_a_damaged_one_is_refused(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "blend.safetensors"
    x, y, truth = curved(rng, 60)
    x[::7, 0], purchased = np.nan, {"mlp": truth + rng.normal(size=truth.shape)}
    blend, _ = Blender(Examples(x, y, Split(len(y)), QUANTITY), get_metric("mse"), seed=0).blend(
        purchased
    )
    card = unsealed(content := blend.to_bytes()).card
    again = Blend.from_bytes(card, content, path)
    assert (again.outputs(x, purchased, TASK) == blend.outputs(x, purchased, TASK)).all()
    with pytest.raises(InputError, match="is damaged"):
        Blend.from_bytes(card, content[:-9], path)


def test_with_few_people_a_good_purchase_is_not_outvoted_by_members_that_know_only_them():
    rng, errors = np.random.default_rng(0), []
    for _ in range(6):
        people = np.repeat(np.arange(14), 7)
        x, new = (
            rng.normal(size=(14, 4))[people].astype("f4"),
            rng.normal(size=(500, 4)).astype("f4"),
        )
        y = x[:, 0] + rng.normal(size=14)[people]
        blender = Blender(Examples(x, y, Split(98, people), QUANTITY), get_metric("mse"), 0)
        blend, _ = blender.blend({"mlp": x[:, :1]})
        errors.append(((blend.outputs(new, {"mlp": new[:, :1]}, TASK) - new[:, :1]) ** 2).mean())
    assert np.mean(errors) < 0.1  # Weighted like the others, it leaves 0.2.


def test_weighted_ridge_is_scikit_learns_and_leaves_whole_groups_out():
    rng = np.random.default_rng(0)
    z, groups, weights = (
        rng.normal(size=(45, 6)),
        rng.integers(14, size=45),
        rng.uniform(0.2, 2, 45),
    )
    targets, weights = z[:, :2] + rng.normal(size=(45, 2)), weights / weights.mean()
    found = Ridge(Columns(), z, Rows(Split(45, groups), weights)).fit(targets)
    penalties = _PENALTIES * np.cov(z.T, aweights=weights, bias=True).trace()
    fits = [ScikitRidge(penalty).fit(z, targets, weights) for penalty in penalties]
    [fit] = [own for own in fits if np.allclose(own.coef_.T, found.readout)]
    for group in np.unique(groups):
        out = groups == group
        without = clone(fit).fit(z[~out], targets[~out], weights[~out])
        assert found.held_out[out] == pytest.approx(without.predict(z[out]))
