"""Small tables with known numbers, and names that try to be more than text."""

from fastcxr import Table

AWKWARD_NAMES = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "=HYPERLINK(A1)",
    r"\input{other} $x^2$ 100% #1 & a_b ~",
    r"$\nosuchcommand$",
    "[bold red]a[/] | **b** `c` [d](e) &amp;",
    "*starred",
    "_hidden_",
    "Ödem ≥ 5 mm",
]
CONTROL_NAME = "a\x1b[2J\r\n\x07\x9b\u202eb"

COMPARED = {"comparison": "first minus second"}
RESAMPLED = {
    "n_resamples": 2000,
    "seed": 7,
    "resampled_by": "group",
    "group_name": "patient",
    "n_groups": 1200,
    "confidence_level": 0.95,
    "method": "percentile",
}


def estimates(values, metric="auroc", settings=None, notes=(), **columns):
    """A row for each label of `values`, with limits 0.05 to either side."""
    rows = [
        {"metric": metric, "label": label, "value": value, "n": 1500}
        | ({} if value is None else {"low": value - 0.05, "high": value + 0.05})
        for label, value in values.items()
    ]
    settings = RESAMPLED | {"average": "macro"} | (settings or {})
    return Table(rows, settings, notes).with_columns(**columns)


def threshold_grid(thresholds=(0.1, 0.3, 0.5)):
    return Table.concat(
        estimates({"Mass": 0.9 - t, "Nodule": 0.8 - t, None: 0.85 - t}, "accuracy", {"at": t})
        for t in thresholds
    )


def named(names):
    """Each name as a label, and one as the model and in a note."""
    values = dict.fromkeys(names, 0.5)
    return estimates(values, notes=[f"About {name}." for name in names], model=names[0])


def study():
    """Two models and their difference."""
    gap = estimates({"Edema": 0.1, "Mass": 0.06, None: 0.08}, settings=COMPARED)
    return Table.concat(
        [
            estimates({"Edema": 0.8, "Mass": 0.7, None: 0.75}, model="old"),
            estimates({"Edema": 0.9, "Mass": 0.76, None: 0.83}, model="new"),
            gap.with_columns(model="new", baseline="old", p_value=[0.01, 0.2, 0.0004]),
        ]
    )


def leaderboard(n_models, metric="auroc", name="step {}"):
    """Rows as `rank` makes them."""
    return Table.concat(
        estimates({None: 0.9 - at / 1000}, metric, {"ranked": True}).with_columns(
            model=name.format(at),
            rank=at + 1,
            rank_low=max(1, at - 1),
            rank_high=at + 3,
            p_best=0.5 ** (at + 1),
            p_value=0.5**at if at else None,
        )
        for at in range(n_models)
    )


def by_sex(models):
    """Rows as `evaluate` makes them. Each model is 0.01 better than the one before it."""

    def rows(value, settings=None, **columns):
        return estimates({"Edema": value, "Mass": value, None: value}, settings=settings, **columns)

    places = [{}, {"by": "sex", "subgroup": "F"}, {"by": "sex", "subgroup": "M"}]
    tables = []
    for at, model in enumerate(models):
        for place, value, p_value in zip(places, (0.8, 0.7, 0.9), (0.5, 0.6, 0.7), strict=True):
            tables.append(rows(value + at / 100, model=model, **place))
            if at:
                pair = {"model": model, "baseline": models[0], "p_value": p_value}
                tables.append(rows(at / 100, COMPARED, **pair, **place))
        gap = {"model": model, "by": "sex", "subgroup": "F", "baseline_subgroup": "M"}
        worst = {"model": model, "by": "sex", "subgroup": "worst gap", "worst_gap": True}
        tables += [
            rows(-0.2, COMPARED, **gap, p_value=0.03),
            rows(0.2, COMPARED, **worst, p_value=0.04),
        ]
    return Table.concat(tables)
