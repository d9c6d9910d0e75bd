"""Which of this process's calls to other libraries' metrics were ours, and what the rest cost."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

# Each host, from the name that imports it to the name that installs it.
PACKAGES = {
    "sklearn": "scikit-learn",
    "pycocotools": "pycocotools",
    "pycocoevalcap": "pycocoevalcap",
    "rouge_score": "rouge-score",
    "torchmetrics": "torchmetrics",
    "medpy": "medpy",
}

# By host, function, and the reason why the host answered, which is None for a fast call.
calls: Counter[tuple[str, str, str | None]] = Counter()
seconds: defaultdict[tuple[str, str, str | None], float] = defaultdict(float)


@dataclass(frozen=True, repr=False)
class CallReport:
    """The calls to one host's metrics. It prints as a summary."""

    fast: Mapping[str, int]  # by function
    fallbacks: Mapping[tuple[str, str], int]  # by function and reason
    _seconds: Mapping[tuple[str, str], float]
    _package: str

    @property
    def n_fast(self) -> int:
        return sum(self.fast.values())

    @property
    def n_fallbacks(self) -> int:
        return sum(self.fallbacks.values())

    def __repr__(self) -> str:
        total = self.n_fast + self.n_fallbacks
        if not total:
            return f"fastcxr received no {self._package} calls in this process."
        rest = f" The rest took {sum(self._seconds.values()):.3f} s." if self.fallbacks else ""
        lines = [
            f"fastcxr took {self.n_fast:,} of {total:,} {self._package} calls "
            f"({1000 * self.n_fast // total / 10}%) on its fast path.{rest}"
        ]
        for name in sorted({*self.fast, *(name for name, _ in self.fallbacks)}):
            reasons = Counter(
                {why: n for (function, why), n in self.fallbacks.items() if function == name}
            )
            lines.append(
                f"  {name}: {self.fast.get(name, 0):,} fast, {reasons.total():,} fell back"
            )
            lines.extend(
                f"    {n:>7,}  {self._seconds[name, why]:7.3f} s  {why}"
                for why, n in reasons.most_common()
            )
        return "\n".join(lines)


def report_of(host: str, *, reset: bool = False) -> CallReport:
    of_host = {key: n for key, n in dict(calls).items() if key[0] == host}
    slow = {(name, why): n for (_, name, why), n in of_host.items() if why is not None}
    report = CallReport(
        {name: n for (_, name, why), n in of_host.items() if why is None},
        slow,
        {key: seconds[host, *key] for key in slow},
        PACKAGES[host],
    )
    for key in of_host if reset else ():
        del calls[key]
        seconds.pop(key, None)
    return report


def summary() -> str:
    """The report of every host that has been called."""
    reports = [repr(report_of(host)) for host in dict.fromkeys(key[0] for key in list(calls))]
    return "\n".join(reports) or "fastcxr saw no calls to metrics that it knows in this process."


def sklearn_report(*, reset: bool = False) -> CallReport:
    """How many calls took the fast path, and why the others were handed to scikit-learn.

    It counts the calls that reached `fastcxr.compat.sklearn` in this process, imported or patched.
    Under `fastcxr run` it also counts calls to the metrics that fastcxr does not have.

    Parameters
    ----------
    reset : bool, default False
        Start counting afresh after this report.

    Returns
    -------
    CallReport
        It has `n_fast`, `n_fallbacks`, `fast[function]` and `fallbacks[function, reason]`, and
        prints as a summary with the time that the calls handed over took.

    Examples
    --------
    >>> from fastcxr.compat.sklearn import accuracy_score
    >>> _ = sklearn_report(reset=True), accuracy_score([0, 1], [1, 1])
    >>> sklearn_report().fast
    {'accuracy_score': 1}
    """
    return report_of("sklearn", reset=reset)
