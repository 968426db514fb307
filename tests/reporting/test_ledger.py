import pytest

from compendium.evaluation.intervals import Estimate
from compendium.evaluation.verdicts import Claim, build_claim_table, mark_not_testable
from compendium.reporting import ledger

CLAIMS = {
    "ratio": Claim("It wins", "0.9", "Below 1.", "RMSE ratio", below=1),
    "squared": Claim("It wins in MSE", "0.8", "Below 1.", "MSE ratio", below=1, variant_of="ratio"),
    "scenario": Claim("It converges", "10", "Below 1.", "Steps", below=1, evidence="simulated"),
}


@pytest.fixture
def tables(tmp_path):
    """Three ships on which the method wins, and four records that must not count."""
    records = {
        **{
            name: (ratio, "measured", True)
            for name, ratio in zip("abc", (0.4, 0.5, 0.625), strict=True)
        },
        "part of a": (5.0, "measured", False),
        "buoy": (5.0, "measured", False),
        "unpredictable": (None, "measured", True),
        "simulated": (5.0, "simulated", True),
    }
    runs = []
    for name, (ratio, *fields) in records.items():
        results = [
            (
                name,
                key,
                claim.evaluate(Estimate(ratio, 0.9 * ratio, 1.1 * ratio))
                if ratio
                else mark_not_testable(Estimate(9)),
            )
            for key, claim in CLAIMS.items()
        ]
        (directory := tmp_path / "study" / name).mkdir(parents=True)
        build_claim_table(CLAIMS, results).to_csv(directory / "claims.csv", index=False)
        runs.append(ledger.StoredRun(directory, *fields))
    rows = ledger.read_ledger(runs, {"study": CLAIMS})
    return rows, ledger.pool_ledger(rows, {"study": CLAIMS})


def test_only_independent_testable_vessels_are_pooled(tables):
    overall = tables[1].set_index("key").loc["ratio"]
    assert overall["measured"] == pytest.approx(0.5)
    assert (overall["verdict"], overall["vessels"], overall["for"]) == ("reproduced", 3, 3)


def test_simulated_claim_is_decided_by_the_simulation(tables):
    overall = tables[1].set_index("key").loc["scenario"]
    assert (overall["measured"], overall["verdict"]) == (5, "not reproduced")


def test_tally_counts_each_distinct_claim_once(tables):
    assert ledger.count_verdicts(tables[1]).to_numpy().tolist() == [
        ["study", "measured", 1, 0, 0, 0],
        ["study", "simulated", 0, 1, 0, 0],
    ]


def test_formatted_ledger_keeps_every_record_beneath_its_claim(tables):
    table = ledger.format_ledger(*tables)
    assert len(table) == 3 * (1 + 7)
    assert table["record"].iloc[::8].tolist() == ["overall"] * 3
    assert table["claim"].iloc[8].startswith("Variant, not counted")
