"""Tables of measurements, and the goals that they are held to."""

import operator
import statistics

from runtimes import Failure

COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt}


class Table:
    """Prints each row as soon as it is measured. A cell that failed holds None."""

    def __init__(self, title, columns):
        self.title, self.columns, self.rows = title, list(columns), {}
        print(f"\n{title}\n\n| {'':<16} | " + " | ".join(f"{c:>10}" for c in self.columns) + " |")
        print(f"| {'-' * 16} |" + f" {'-' * 9}: |" * len(self.columns), flush=True)

    def add(self, name, cells):
        self.rows[name] = cells
        texts = [("-" if c not in cells else "failed" if cells[c] is None else
                  f"{cells[c]:.0f}" if cells[c] >= 1000 else f"{cells[c]:.3g}") for c in self.columns]
        print(f"| {name:<16} | " + " | ".join(f"{text:>10}" for text in texts) + " |", flush=True)

    def ratios(self, column, base):
        """By row; None where either cell is missing."""
        return [ratio(cells.get(column), cells.get(base)) for cells in self.rows.values()]


def ratio(value, base):
    return None if value is None or not base else value / base


def whole(summary, values):
    """No figure is given for part of a set."""
    return None if not values or None in values else summary(values)


class Results:
    def __init__(self):
        self.tables, self.goals, self.failures = [], [], []

    def table(self, title, columns):
        self.tables.append(Table(title, columns))
        return self.tables[-1]

    def medians(self, what, runtimes, runs, measure):
        """Takes turns between the runtimes, so that a drift in the machine touches all alike."""
        samples = {runtime.name: [] for runtime in runtimes}
        for _ in range(runs):
            for runtime in runtimes:
                if None not in samples[runtime.name]:
                    samples[runtime.name].append(self.attempt(what, runtime, measure))
        return {name: whole(statistics.median, values) for name, values in samples.items()}

    def attempt(self, what, runtime, measure):
        try:
            return measure(runtime)
        except Failure as failure:
            self.failures.append(f"{what} under {runtime.name}: {failure}")
            return None

    def goal(self, text, value, comparison, bound):
        verdict = ("not measured" if value is None else
                   "met" if COMPARISONS[comparison](value, bound) else "MISSED")
        self.goals.append({"goal": text, "value": value, "bound": f"{comparison} {bound:g}",
                           "verdict": verdict})

    def print_goals(self):
        width = max((len(goal["goal"]) for goal in self.goals), default=4)
        print(f"\n| {'Goal':<{width}} | Measured | Wanted   | Verdict      |")
        print(f"| {'-' * width} | -------: | -------- | ------------ |")
        for goal in self.goals:
            value = "-" if goal["value"] is None else f"{goal['value']:.3g}"
            print(f"| {goal['goal']:<{width}} | {value:>8} | {goal['bound']:<8} | {goal['verdict']:<12} |")
        for failure in self.failures:
            print("FAIL", failure)

    def as_json(self):
        return {"tables": {table.title: table.rows for table in self.tables}, "goals": self.goals,
                "failures": self.failures}
