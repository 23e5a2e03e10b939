"""Tables whose rows hang together: by person, by day, or by the time until an event."""

import numpy as np
import pandas as pd


def visits(seed, people, each=5):
    """Much of the label is the patient's own level, which no column explains."""
    rng, who = np.random.default_rng(seed), np.repeat(np.arange(people), each)
    age, height, level = (
        rng.uniform(20, 80, people),
        rng.normal(170, 9, people),
        rng.normal(size=people),
    )
    dose = rng.normal(size=len(who))
    label = (age[who] - 50) / 40 + 0.3 * dose + level[who] + rng.normal(0, 0.3, len(who))
    columns = {
        "patient_id": [f"P{seed}{n:04d}" for n in who],
        "age": age[who],
        "height": height[who],
    }
    return pd.DataFrame(columns | {"dose": dose, "label": label}).round(2)


def readings(seed, rows, first=0, last=700):
    """The label is the wind, and 2 more at the weekend."""
    rng = np.random.default_rng(seed)
    date = pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(first, last, rows), "D")
    wind = rng.normal(size=rows).round(2)
    label = wind + 2 * (date.day_of_week > 4) + rng.normal(0, 0.3, rows)
    return pd.DataFrame({"date": date, "wind": wind, "label": label.round(2)})


def cohort(seed, rows):
    """Times are exponential, at the rate exp(stage + marker / 2) / 1000."""
    rng = np.random.default_rng(seed)
    stage, marker = rng.normal(size=(2, rows)).round(2)
    end, limit = rng.exponential(1000 * np.exp(-stage - marker / 2)), rng.uniform(200, 2000, rows)
    outcome = {"died": 1 * (end < limit), "label": np.minimum(end, limit).round()}
    return pd.DataFrame({"stage": stage, "marker": marker} | outcome)


def policies(seed, rows):
    """Claims come at the rate exp(power / 2) / 2."""
    rng = np.random.default_rng(seed)
    power, years = rng.normal(size=rows).round(2), rng.uniform(0.1, 3, rows).round(2)
    return pd.DataFrame(
        {"power": power, "years": years, "label": rng.poisson(years * np.exp(power / 2) / 2)}
    )
