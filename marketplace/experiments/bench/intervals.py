"""`bench natural` on other real tables. The constants of the intervals are chosen on these alone.

It also buys the largest offer of a small quote, to see whether that offer's interval holds.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from marketplace.experiments.bench.markets import Kind, Market, by_day, dealt, table
from marketplace.experiments.bench.natural import SMALL_QUOTE, Case, cases_of, summarised
from marketplace.experiments.experiment import Experiment, Findings

_SOURCES = 4  # the most of one table


def _market(
    name: str,
    source: str,
    label: str,
    features: str = "",
    kind: Kind = "independent",
    **roles: str,
) -> Market:
    """`source`, `label` and the `roles` go to pandas' `eval`. `features` are else the rest."""
    rows, group = table(name), roles.pop("group", None)
    value = partial(rows.eval, engine="python")
    sources = (
        value(source) if group is None else value(source).groupby(rows[group]).transform("first")
    )
    sources = sources.where(sources.isin(sources.value_counts().index[:_SOURCES]))
    unused = {"rownames", *f"{source} {label}".replace("(", " ").replace(")", " ").split()}
    features = features or " ".join(column for column in rows if column not in unused)
    columns = {role: value(own) for role, own in (roles | {"label": label}).items()}
    time: Callable[[pd.DataFrame], pd.Series] | None = None
    if kind == "dated":
        time = (lambda own: pd.to_datetime(own.date)) if "date" in features.split() else by_day
    found = dealt(rows.replace([np.inf, -np.inf], np.nan), sources, features, **columns)
    return Market(name.partition("/")[2], kind, found, group, time)


def _markets() -> Iterator[Market]:
    yield _market("modeldata/wa_churn", "payment_method", "churn")
    yield _market("modeldata/credit_data", "Job", "Status")
    yield _market("AER/CPS1988", "region", "log(wage)")
    yield _market("ggplot2/diamonds", "cut", "log(price)")
    yield _market("modeldata/mlc_churn", "area_code", "churn")
    yield _market("modeldata/stackoverflow", "Country", "Salary")
    yield _market("Ecdat/HI", "region", "whi")
    yield _market(
        "modeldata/hpc_data", "day", "`class`", "protocol compounds input_fields iterations hour"
    )
    yield _market("modeldata/deliveries", "day", "time_to_delivery")
    yield _market("AER/HealthInsurance", "region", "insurance")

    grouped = partial(_market, kind="grouped")
    yield grouped(
        "HLMdiag/wages", "black + 2 * hispanic", "lnw", "id exper ged hgc uerate", group="id"
    )
    yield grouped("plm/Males", "residence", "wage", group="nr")
    features = "childid year grade retained female black hispanic size lowinc mobility"
    yield grouped("mlmRev/egsingle", "schoolid // 10 % 4", "math", features, group="childid")
    yield grouped(
        "wooldridge/airfare", "id // 300", "lfare", "id year ldist lpassen bmktshr", group="id"
    )
    features = "schid lunch lenrol lrexpp year"
    yield grouped("wooldridge/school93_98", "distid // 25000", "math4", features, group="schid")
    features = "id trt age sex day ascites hepato spiders edema chol albumin ast protime stage"
    yield grouped("survival/pbcseq", "id % 3", "log(bili)", features, group="id")

    dated = partial(_market, kind="dated")
    yield dated(
        "nycflights13/weather",
        "origin",
        "humid",
        "year month day hour temp wind_dir precip pressure",
    )
    yield dated(
        "carData/MplsStops", "policePrecinct", "problem", "date MDC preRace race gender lat long"
    )
    yield dated("mosaicData/Birthdays", "state", "births", "date")
    yield dated("dplyr/storms", "long // 20", "wind", "year month day lat pressure")
    yield dated(
        "openintro/birds", "state", "speed", "date phase_of_flt ac_mass time_of_day height sky"
    )

    survival = partial(_market, kind="survival")
    yield survival(
        "survival/nafld1", "id % 4", "futime", "age male weight height bmi", event="status"
    )
    yield survival(
        "Ecdat/UnempDur",
        "age // 12",
        "spell",
        "age ui reprate disrate logwage tenure",
        event="censor1",
    )
    yield survival("survival/mgus2", "id % 2", "futime", "age sex hgb creat mspike", event="death")
    yield survival(
        "asaur/prostateSurvival",
        "rownames % 4",
        "survTime + 0.5",
        "grade stage ageGroup",
        event="status > 0",
    )

    counts = partial(_market, kind="counts")
    yield counts("AER/DoctorVisits", "rownames % 4", "visits")
    yield counts("Ecdat/VietNamI", "commune // 50", "pharvis")


def intervals(experiment: Experiment) -> Findings:
    """Each seed takes another buyer from each table, with each size."""
    cases: list[Case] = []
    for market, seed, every in cases_of(experiment, _markets()):
        for size in dict.fromkeys(case.own_rows for case in every):
            own = [case for case in every if case.own_rows == size]
            cases.append(own[seed % len(own)])
        if market.kind == "independent":
            cases.append(replace(every[seed % len(every)], quoted=SMALL_QUOTE))
    return summarised(experiment, cases)
