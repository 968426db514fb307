"""The `compendium` command. Each subcommand imports what it needs, so that `--help` is quick."""

import atexit
import gc
import json
import signal
import sys
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from compendium import errors
from compendium.errors import InputError, RunError

if TYPE_CHECKING:
    from compendium.logs import Log


def _parse_pairs(
    _: click.Context, __: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, str] | None:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("write it with an equals sign, as in roll=…")
    return dict(pair.split("=", 1) for pair in pairs) or None


def _parse_limits(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict:
    values = _parse_pairs(context, option, pairs) or {}
    sizes = {
        name.lower(): tuple(click.FLOAT(part, option, context) for part in text.split(":", 1))
        for name, text in values.items()
    }
    return {name: size if len(size) == 2 else size[0] for name, size in sizes.items()}


def _parse_names(_: click.Context, __: click.Parameter, names: str | None) -> list[str] | None:
    return [name.strip() for name in names.split(",")] if names else None


def _combine_options(*options: Callable[..., Any]) -> Callable[..., Any]:
    return lambda command: reduce(
        lambda decorated, option: option(decorated), reversed(options), command
    )


_add_read_options = _combine_options(
    click.option("--rate", type=float, metavar="HZ", help="Sample rate of the log, in hertz."),
    click.option("--units", type=click.Choice(["deg", "rad"]), help="Unit of the log's angles."),
    click.option(
        "--column",
        "columns",
        multiple=True,
        callback=_parse_pairs,
        metavar="CHANNEL=NAME",
        help="The column that holds a channel. Repeatable.",
    ),
    click.option(
        "--inputs", callback=_parse_names, metavar="A,B,C", help="A vehicle's input columns."
    ),
    click.option(
        "--covariates",
        callback=_parse_names,
        metavar="A,B,C",
        help="Further columns of a ship's log to forecast from.",
    ),
    click.option(
        "--dates", type=click.Choice(["day-first", "month-first"]), help="Order within dates."
    ),
)
_add_run_options = _combine_options(
    click.option("--data", multiple=True, metavar="FILE|RECORD", help="What to study. Repeatable."),
    click.option("--test", multiple=True, metavar="FILE", help="A vehicle's test run. Repeatable."),
    click.option(
        "-p", "parameters", nargs=2, multiple=True, metavar="NAME VALUE", help="Set a parameter."
    ),
    click.option("--quick", is_flag=True, help="Use small budgets, for a first look."),
    click.option("--out", type=Path, metavar="DIR", help="Where results go. Default: results/."),
)


def _drop_unset(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, ())}


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="marine-motion-compendium")
def commands() -> None:
    """Four papers on marine motion prediction, reproduced and tested."""


@commands.command("list")
def list_studies() -> None:
    """Show the studies, their parameters and the public records."""
    from compendium.pipeline.listing import format_listing

    print(format_listing())


@commands.command()
@click.argument("studies", nargs=-1, metavar="[STUDY]...")
@_add_run_options
@click.option("--force", is_flag=True, help="Run even what is up to date.")
@_add_read_options
def run(
    studies: tuple[str, ...],
    data: tuple[str, ...],
    parameters: tuple[tuple[str, str], ...],
    quick: bool,
    out: Path | None,
    force: bool,
    **options: Any,
) -> None:
    """Execute studies: vehicle, pitch, bearings, roll or comparison.

    With no options, this regenerates the reference results in figures/.
    """
    from compendium.pipeline import reproduce

    reproduce.run_studies(studies, data, dict(parameters) | _drop_unset(options), quick, out, force)


@commands.command()
@click.argument("study")
@_add_run_options
@click.option(
    "--seeds", type=click.IntRange(1), help="Repeat each run with seeds 0, 1, … below this."
)
@click.option("--workers", type=click.IntRange(1), help="Runs at a time. Default: one per core.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@_add_read_options
def sweep(
    study: str,
    data: tuple[str, ...],
    parameters: tuple[tuple[str, str], ...],
    quick: bool,
    out: Path | None,
    seeds: int | None,
    workers: int | None,
    scheduler: str | None,
    **options: Any,
) -> None:
    """Run a study over many logs, values and seeds.

    Repeat -p with the same NAME for each value to try. Every combination is run.
    """
    from compendium.pipeline.sweep import run_sweep

    values: dict[str, list[Any]] = {name: [value] for name, value in _drop_unset(options).items()}
    for name, value in [*parameters, *(("seed", str(seed)) for seed in range(seeds or 0))]:
        values.setdefault(name, []).append(value)
    directory = run_sweep(study, data, values, quick, out or Path("results"), workers, scheduler)
    print(f"Saved in {directory}")


@commands.command()
@click.argument("studies", nargs=-1, metavar="[STUDY]...")
@click.option("--strict", is_flag=True, help="Count a skipped record as a failure.")
@click.option("--figures", type=Path, metavar="DIR", help="The stored results. Default: figures/.")
def check(studies: tuple[str, ...], strict: bool, figures: Path | None) -> None:
    """Recompute the reference runs and compare with figures/."""
    from compendium.pipeline.check import check_results

    check_results(studies, strict, figures)


@commands.command()
@click.argument("target")
def cite(target: str) -> None:
    """Print BibTeX for a figure, a table, a run, a study or a public record.

    TARGET is a path, an id such as roll/gould/fig03_attractor or roll/gould, or a name.
    """
    from compendium.pipeline.citation import format_citation

    print(format_citation(target))


@commands.command()
@click.argument("directory", type=Path, default=Path("notebooks"))
def notebooks(directory: Path) -> None:
    """Copy the notebooks to DIRECTORY, to edit in JupyterLab."""
    from compendium.resources import copy_notebooks

    print(*copy_notebooks(directory), sep="\n")


@commands.command()
@click.argument("records", nargs=-1, metavar="[RECORD]...")
def fetch(records: tuple[str, ...]) -> None:
    """Download the public records and check their hashes."""
    from compendium import logs

    print(*logs.fetch(records), sep="\n")


@commands.command()
@click.argument("file", metavar="FILE|RECORD")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@_add_read_options
def inspect(file: str, as_json: bool, **options: Any) -> None:
    """Show what is read from a log, assumed and dropped."""
    from compendium import logs

    log = logs.load_logs(file, None, logs.ReadOptions(**_drop_unset(options)))[0][0]
    print(json.dumps(logs.describe(log), indent=1) if as_json else logs.summary(log))


@commands.command()
@click.argument("file", metavar="FILE|RECORD")
@click.option("--channel", type=click.Choice(["roll", "pitch", "heave"], False), default="roll")
@click.option("--horizon", default=10.0, show_default=True, help="Seconds ahead.")
@click.option("--coverage", default=0.9, show_default=True, help="What the band should hold.")
@click.option("--plot", type=Path, metavar="IMAGE", help="Also draw it, as .png, .pdf or .svg.")
@_add_read_options
def forecast(
    file: str, channel: str, horizon: float, coverage: float, plot: Path | None, **options: Any
) -> None:
    """Forecast past the end of a ship's log, as CSV."""
    from compendium.ship.online import MotionForecaster
    from compendium.ship.online_notes import report_forecast_basis

    forecaster = MotionForecaster(channel, horizon, coverage)
    log = _load_ship_log(file, options)
    report_forecast_basis(log, forecaster.fit(log))
    if plot:
        from compendium.ship.online_plots import save_forecast_plot

        save_forecast_plot(plot, log, forecaster)
    print(
        forecaster.forecast().to_csv(index=False, float_format="%.7g", lineterminator="\n"), end=""
    )


@commands.command()
@click.argument("file", metavar="FILE|RECORD")
@click.option(
    "--limit",
    "limits",
    multiple=True,
    required=True,
    callback=_parse_limits,
    metavar="CHANNEL=SIZE",
    help="The largest size, or LOW:HIGH, of a channel, heave_rate or inclination. Repeatable.",
)
@click.option("--duration", default=10.0, show_default=True, help="Seconds of calm needed.")
@click.option(
    "--max-start", type=float, metavar="SECONDS", help="Print CSV for all starts up to this."
)
@_add_read_options
def calm(
    file: str, limits: dict[str, Any], duration: float, max_start: float | None, **options: Any
) -> None:
    """Print the probability that the next window is calm."""
    from compendium.ship.calm import CalmForecaster
    from compendium.ship.online_notes import report_forecast_basis

    forecaster = CalmForecaster(limits, duration, max_start or 0)
    log = _load_ship_log(file, options)
    report_forecast_basis(log, forecaster.fit(log))
    if max_start is None:
        print(f"{forecaster.probability():.3f}")
    else:
        print(
            forecaster.probabilities()
            .round({"probability": 3})
            .to_csv(index=False, lineterminator="\n"),
            end="",
        )


def _load_ship_log(file: str, options: dict[str, Any]) -> "Log":
    from compendium import logs
    from compendium.ship.online import MAX_RATE_HZ

    return logs.load_logs(file, "ship", logs.ReadOptions(**_drop_unset(options)), MAX_RATE_HZ)[0][0]


def main() -> None:
    # Collections during the imports and at exit free next to nothing, and take a quarter second.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    from compendium.pipeline.console import configure_logging

    errors.is_command_line = True
    configure_logging()
    # SIGTERM then unwinds like SIGINT, which stops the kernels and removes temporary files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        commands()
    except (InputError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
