"""A user's own model trains, travels and loads again, or is refused before any training."""

from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch.nn.functional import cross_entropy

from marketplace.config.compose import configure
from marketplace.config.reading import ReadOptions
from marketplace.config.settings import ModelSettings
from marketplace.errors import InputError, RefusalError
from marketplace.federation.messages import Agreement, Sgd
from marketplace.federation.profile import Terms
from marketplace.learning.learners import LocalRound, agreed_learner, draw_batches, start_seed
from marketplace.learning.learners.network import NetworkLearner
from marketplace.learning.learners.network.buffers import Slot
from marketplace.learning.modelfile import load_model, model_bytes
from marketplace.schema import Schema
from marketplace.wording.notes import worded
from tests.unit.learning import own_models

SETTINGS, SGD = configure([]), Sgd(lr=0.3, batch_size=16)
X = np.random.default_rng(0).normal(size=(257, 3)).astype(np.float32)  # a chunk, and one row
Y = (X[:, 0] > 0).astype(np.int64)


def agreed(name, scale=2.0, **args):
    terms = Terms(study="0", seed=0, pilot=1, release=SETTINGS.release, labelled=True)
    layout = Schema(kind="array", shape=(3,), task="classification", labels=[0, 1], scale=[scale])
    model = ModelSettings(name="custom", target=f"{own_models.__name__}.{name}", args=args)
    return Agreement(terms=terms, layout=layout, model=model, sgd=SGD, metric="accuracy")


def job(weights, rows, steps=25):
    return LocalRound(weights, rows, draw_batches(rows, steps, 16, 0), SGD, 0.01, None, 0)


def delivered(agreement, held=True, x=X, y=Y):
    """Two sellers train under FedProx, and the buyer stores the model. Returns it, loaded again."""
    NetworkLearner.check(agreement, scaling_chosen=False)
    if held:
        digest = agreed_learner(agreement).hold_frozen(start_seed(agreement))
        agreement = agreement.model_copy(update={"frozen": digest})
    buyer, *sellers = (agreed_learner(agreement) for _ in range(3))
    weights, shares = buyer.start(start_seed(agreement)), np.array_split(np.arange(len(x)), 2)
    for _ in range(2):
        jobs = [[job(weights, rows)] for rows in shares]
        found = [
            seller.local_steps(x, y, own)[0][0] for seller, own in zip(sellers, jobs, strict=True)
        ]
        weights = np.mean(found, axis=0)
        assert np.isfinite(weights).all()
    Path("model.safetensors").write_bytes(model_bytes(buyer, weights, ReadOptions()))
    learner, loaded, _ = load_model(Path("model.safetensors"))
    outputs = learner.predict(loaded, x)
    np.testing.assert_allclose(outputs, sellers[0].predict(weights, x), rtol=1e-5, atol=1e-6)
    assert np.mean(outputs.argmax(axis=1) == y) > 0.85
    return learner.network.module


@pytest.mark.parametrize("held", [True, False])
@pytest.mark.parametrize(
    ("name", "args"),
    [
        *((name, {}) for name in ("Masked", "Observing", "Typed", "Tied", "Extra", "Binned")),
        ("Projected", {"registered": True}),
        ("Projected", {"registered": False}),
        ("Centring", {"home": "buffer"}),
        ("Centring", {"home": "non-persistent"}),
    ],
)
def test_state_of_any_kind_reaches_the_stored_model(name, args, held):
    delivered(agreed(name, **args), held)


def test_the_file_is_a_state_dict_for_plain_pytorch():
    delivered(agreed("Masked"), held=False)
    module = own_models.Masked((3,), 2)
    mask = module.mask.clone()
    module.load_state_dict(load_file("model.safetensors"))
    assert module.mask.equal(mask) and module.unset.isnan().all()


def test_a_careless_model_leaves_the_rows_alone():
    x = X.copy()
    delivered(agreed("Careless"), x=x)
    assert np.array_equal(x, X)


@pytest.mark.parametrize("always", [False, True])
@pytest.mark.parametrize("form", own_models.WRAPPERS)
def test_outputs_in_any_container_are_trained(form, always):
    module = delivered(agreed("TwoHeads", form=form, always=always))
    for head in module.head, module.side:
        assert np.mean(head(torch.tensor(X)).argmax(dim=1).numpy() == Y) > 0.8


@pytest.mark.parametrize("form", ["tuple", "named", "dict", "object", "nested"])
def test_a_step_follows_the_main_loss_plus_three_tenths_of_the_auxiliary(form):
    learner = agreed_learner(agreed("TwoHeads", form=form))
    module, start, rows = learner.network.module, learner.network.weights(), np.arange(16)
    x, y = torch.tensor(X[rows]), torch.tensor(Y[rows])
    main = cross_entropy(module.head(x), y)
    (main + 0.3 * cross_entropy(module.side(x), y)).backward()
    gradient = torch.cat([p.grad.flatten() for p in module.parameters()]).numpy()
    weights, loss = learner.local_step(X, Y, job(start, rows, steps=1))
    np.testing.assert_allclose(weights, start - SGD.lr * gradient, atol=1e-6)
    assert loss == pytest.approx(main.item())


@pytest.mark.parametrize("args", [{}, {"first": 1}, {"clamped": True}, {"sparse": True}])
def test_an_embedding_needs_unscaled_codes(args):
    with pytest.raises(InputError, match=r"whole numbers.*data\.scaling=none"):
        NetworkLearner.check(agreed("Coded", **args), scaling_chosen=False)
    codes = np.arange(len(X)) % 4
    x = np.tile(codes[:, None] + args.get("first", 0), 3).astype(np.float32)
    delivered(agreed("Coded", scale=1.0, **args), x=x, y=codes % 2)


def test_scaling_that_was_asked_for_gets_a_note_instead():
    [note] = NetworkLearner.check(agreed("Coded", clamped=True), scaling_chosen=True)
    assert note.code == "scaled_codes" and "Coded" in worded([note])[0]


def test_a_code_beyond_the_embedding_is_refused_without_quoting_rows(caplog):
    learner, x = agreed_learner(agreed("Coded", scale=1.0)), np.full_like(X, 77)
    with pytest.raises(RefusalError, match=r"IndexError on the rows; an embedding needs [a-z ]+$"):
        learner.local_steps(x, Y, [job(learner.start(0), np.arange(16))])
    assert "index out of range" in caplog.text


@pytest.mark.parametrize(
    ("name", "args", "says"),
    [
        ("Faulty", {"fault": "constructor"}, "cannot be built.*KeyError: 'depth'"),
        ("Tied", {"depth": 1}, "unexpected keyword argument 'depth'"),
        ("Faulty", {"fault": "frozen"}, "no parameters to train"),
        ("Faulty", {"fault": "detached"}, "no gradient"),
        ("Faulty", {"fault": "classes"}, r"returns shape \(2,\) of torch.int64"),
        ("Faulty", {"fault": "nothing"}, "returns NoneType"),
        ("Faulty", {"fault": "flat"}, r"shape \(32,\).* for 16 rows"),
        ("Faulty", {"fault": "training"}, "training mode: AssertionError: labels are needed"),
        ("Faulty", {"fault": "lazy"}, "lazy layer 'idle.weight'"),
        ("Faulty", {"fault": "sparse"}, "'graph' must be a dense"),
        ("Faulty", {"fault": "growing"}, "shape or the type of its buffer 'seen'"),
        ("Faulty", {"fault": "log"}, "NaN.*data.scaling=none"),
        ("Faulty", {"fault": "unseeded"}, "register_buffer"),
        ("Centring", {"home": "attribute"}, "register_buffer"),
        ("Centring", {"home": "buffer", "detached": False}, "training mode: RuntimeError"),
        ("Extra", {"counts": True}, "extra state.*changes"),
    ],
)
def test_a_model_that_cannot_train_is_refused_with_the_reason(name, args, says):
    with pytest.raises(InputError, match=says):
        NetworkLearner.check(agreed(name, **args), scaling_chosen=False)


@pytest.mark.parametrize(
    ("name", "args", "codes"),
    [
        ("Binned", {}, []),
        ("TwoHeads", {"form": "nested"}, ["auxiliary_outputs", "ignored_outputs"]),
        ("Faulty", {"fault": "softmax"}, ["ends_in_softmax"]),
    ],
)
def test_notes_say_how_the_outputs_are_used(name, args, codes):
    notes = NetworkLearner.check(agreed(name, **args), scaling_chosen=False)
    assert [note.code for note in notes] == codes
    assert all(name in sentence for sentence in worded(notes))


@pytest.mark.parametrize(
    "dtype",
    [torch.float32, torch.float16, torch.bfloat16, torch.complex64, torch.int16, torch.bool],
)
def test_any_buffer_comes_back_from_a_finite_vector(dtype):
    rng = np.random.default_rng(0)
    pool = [0, 1, -3, 250] + [0.5, np.inf, -np.inf, np.nan] * (
        dtype not in (torch.int16, torch.bool)
    )
    for _ in range(30):
        shape = tuple(rng.integers(0, 4, rng.integers(0, 3)))
        tensor = torch.tensor(rng.choice(pool, shape)).to(dtype)
        slot, other = Slot.of(tensor), torch.ones_like(tensor)
        vector = slot.pack(tensor)
        assert vector.isfinite().all() and len(vector) == slot.size
        slot.unpack(vector, other)
        torch.testing.assert_close(other, tensor, rtol=0, atol=0, equal_nan=True)
