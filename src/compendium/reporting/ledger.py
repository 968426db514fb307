"""The ledger: every run's verdicts, and one overall verdict for each claim."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from compendium.evaluation.intervals import Estimate
from compendium.evaluation.pooling import pool_results
from compendium.evaluation.verdicts import VERDICTS, Claim, ClaimResult

ESTIMATE_COLUMNS = ["measured", "low", "high"]


class StoredRun(NamedTuple):
    """A reference run's result directory, `<study>/<record>/`.

    Attributes
    ----------
    origin : {"measured", "mixed", "simulated"}
    is_independent : bool
        False if the record is not the paper's kind of vessel, or is part of another that was run.
    """

    directory: Path
    origin: str
    is_independent: bool = True

    @property
    def study(self) -> str:
        return self.directory.parent.name

    @property
    def record(self) -> str:
        return self.directory.name


def read_ledger(
    runs: Sequence[StoredRun], claims: Mapping[str, Mapping[str, Claim]]
) -> pd.DataFrame:
    """Read the runs' verdicts into one table, with a row for each claim, record and case.

    Parameters
    ----------
    runs : sequence of StoredRun
    claims : mapping of str to mapping of str to Claim
        Each study's claims, by key.

    Returns
    -------
    DataFrame
        The contents of `ledger.csv`. `pooled` marks the rows that decide the overall verdict.
    """
    rows = pd.concat(
        pd.read_csv(run.directory / "claims.csv", dtype={"published": str}).assign(
            study=run.study, record=run.record, data=run.origin, pooled=run.is_independent
        )
        for run in runs
    )
    parts = []
    for (study, text), group in rows.groupby(["study", "claim"], sort=False):
        # A run by another version may hold a claim that is no longer defined.
        fallback = text, Claim(text, group["published"].iloc[0], rule="")
        key, claim = next(
            (item for item in claims[study].items() if item[1].text == text), fallback
        )
        is_simulated = group["data"] == "simulated"
        uses_simulation = claim.evidence == "simulated" or is_simulated.all()
        is_evidence = is_simulated if uses_simulation else ~is_simulated
        parts.append(
            group.assign(
                pooled=group["pooled"] & is_evidence & (group["verdict"] != "not testable"),
                simulation_only=is_simulated.all(),
                basis="simulated" if uses_simulation else "measured",
                key=key,
                variant_of=claim.variant_of or "",
                quantity=claim.quantity,
                rule=claim.rule,
            )
        )
    columns = ["study", "claim", "published", "record", "case", "data", *ESTIMATE_COLUMNS]
    columns += ["verdict", "simulation_only", "pooled", "basis", "key", "variant_of"]
    return pd.concat(parts, ignore_index=True)[[*columns, "quantity", "rule"]]


def pool_ledger(ledger: pd.DataFrame, claims: Mapping[str, Mapping[str, Claim]]) -> pd.DataFrame:
    """Give each claim one overall verdict.

    Parameters
    ----------
    ledger : DataFrame
        From `read_ledger`.
    claims : mapping of str to mapping of str to Claim
        Each study's claims, by key.

    Returns
    -------
    DataFrame
        The contents of `verdicts.csv`: a row for each claim, followed by those of its variants.
    """
    rows = []
    for study, study_rows in ledger.groupby("study", sort=False):
        for key in _order_keys(claims[study]):
            if (group := study_rows[study_rows["key"] == key]).empty:
                continue
            claim, pooled = claims[study][key], group[group["pooled"]]
            vessels = [list(_list_results(cases)) for _, cases in pooled.groupby("record")]
            measured, verdict = pool_results(claim, vessels)
            is_count = len(vessels) > 1 and claim.threshold is None
            by_vessel = [pool_results(claim, [cases]).verdict for cases in vessels]
            rows.append(
                {"study": study, "claim": claim.text, "published": claim.published}
                | dict(zip(ESTIMATE_COLUMNS, measured, strict=True))
                | {"verdict": verdict, "data": group["basis"].iloc[0], "vessels": len(vessels)}
                | {
                    "for": by_vessel.count("reproduced"),
                    "against": by_vessel.count("not reproduced"),
                }
                | {"key": key, "variant_of": claim.variant_of or ""}
                | {
                    "quantity": "Fraction of vessels that reproduce it"
                    if is_count
                    else claim.quantity
                }
                | {"rule": claim.rule}
            )
    return pd.DataFrame(rows)


def count_verdicts(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Count each study's distinct claims by overall verdict.

    Parameters
    ----------
    verdicts : DataFrame
        From `pool_ledger`. Variants are not counted.
    """
    groups = verdicts[verdicts["variant_of"] == ""].groupby(["study", "data"], sort=False)
    counts = groups["verdict"].value_counts().unstack(fill_value=0)
    return counts.reindex(columns=VERDICTS, fill_value=0).rename_axis(columns=None).reset_index()


def format_verdicts(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Format the overall verdicts on the distinct claims for reading.

    Parameters
    ----------
    verdicts : DataFrame
        From `pool_ledger`.
    """
    table = verdicts[verdicts["variant_of"] == ""]
    table = table.assign(ours=_format_estimates(table), evidence=_describe_evidence(table))
    return table[["study", "claim", "verdict", "published", "ours", "quantity", "evidence"]]


def format_ledger(ledger: pd.DataFrame, verdicts: pd.DataFrame) -> pd.DataFrame:
    """Format each claim's overall row, with its per-record rows beneath it.

    Parameters
    ----------
    ledger : DataFrame
        From `read_ledger`.
    verdicts : DataFrame
        From `pool_ledger`.
    """
    parts = []
    for _, overall in verdicts.groupby(["study", "key"], sort=False):
        first = overall.iloc[0]
        rows = ledger[(ledger["study"] == first["study"]) & (ledger["key"] == first["key"])]
        rows = rows.sort_values("data", key=lambda data: data == "simulated", kind="stable")
        claim = f"Variant, not counted: {first['claim']}" if first["variant_of"] else first["claim"]
        is_other = rows["quantity"] != first["quantity"]
        parts += [
            overall.assign(claim=claim, record="overall", ours=_format_estimates(overall)),
            rows.assign(
                **dict.fromkeys(["study", "claim", "published", "rule"], ""),
                quantity=rows["quantity"].where(is_other, ""),
                record=label_records(rows),
                ours=_format_estimates(rows),
                data=rows["data"].where(rows["pooled"], rows["data"] + ", not pooled"),
            ),
        ]
    columns = ["study", "claim", "record", "verdict", "published", "ours", "data"]
    return pd.concat(parts)[[*columns, "quantity", "rule"]]


def label_records(rows: pd.DataFrame) -> pd.Series:
    """Label ledger rows by their record, and by their case where that differs."""
    return rows["record"].where(
        rows["case"] == rows["record"], rows["record"] + ", " + rows["case"]
    )


def _order_keys(claims: Mapping[str, Claim]) -> Iterator[str]:
    for key, claim in claims.items():
        if not claim.variant_of:
            yield key
            yield from (variant for variant in claims if claims[variant].variant_of == key)


def _list_results(rows: pd.DataFrame) -> Iterator[ClaimResult]:
    for row in rows.itertuples():
        yield ClaimResult(Estimate(row.measured, row.low, row.high), row.verdict)


def _format_estimates(rows: pd.DataFrame) -> list[str]:
    estimates = (Estimate(*row) for row in rows[ESTIMATE_COLUMNS].to_numpy())
    return ["" if pd.isna(estimate.value) else f"{estimate:.3g}" for estimate in estimates]


def _describe_evidence(verdicts: pd.DataFrame) -> list[str]:
    return [
        ""
        if not row["vessels"]
        else "simulation"
        if row["data"] == "simulated"
        else f"{row['vessels']} measured: {row['for']} for, {row['against']} against"
        for row in verdicts.to_dict("records")
    ]
