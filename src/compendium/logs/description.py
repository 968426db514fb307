"""What was read, assumed and dropped, as data and as text."""

from typing import Any

from compendium.logs.log import Log
from compendium.logs.raw import join_truncated


def describe(log: Log) -> dict[str, Any]:
    """Collect what was read, assumed and dropped.

    Parameters
    ----------
    log : Log

    Returns
    -------
    dict
        What `compendium inspect --json` prints. Times are in seconds, and each channel's
        statistics in its unit.
    """
    t = log.table.index
    return {
        "name": log.name,
        "kind": log.kind,
        "origin": log.origin,
        "samples": len(t),
        "rate_hz": float(log.rate_hz),
        "start_time": log.start_time,
        "duration_s": float(t[-1] - t[0]),
        "segments": len(log.breaks) + 1,
        "channels": {
            name: {
                "unit": log.units.get(name, ""),
                "mean": float(values.mean()),
                "std": float(values.std(ddof=0)),
                "min": float(values.min()),
                "max": float(values.max()),
            }
            for name, values in log.table.items()
        },
        "inputs": list(log.inputs),
        "columns": dict(log.columns),
        "unused_columns": list(log.unused),
        "gaps": [{"from_s": float(t[row - 1]), "to_s": float(t[row])} for row in log.breaks],
        "filled": len(log.filled),
        "dropped": dict(log.dropped),
        "assumed": list(log.assumed),
        "sha256": log.sha256,
    }


def summary(log: Log) -> str:
    """Format the result of `describe` as plain text.

    Parameters
    ----------
    log : Log

    Returns
    -------
    str
        What `compendium inspect` prints.
    """
    description = describe(log)
    lines = [
        f"{log.name}: {description['samples']:,} samples at {log.rate_hz:.6g} Hz "
        f"over {description['duration_s']:,.1f} s ({log.kind or 'log'}, {log.origin})"
    ]
    width = max(map(len, description["channels"]))
    for name, channel in description["channels"].items():
        role = "input, " if name in log.inputs else ""
        source = f'  from "{log.columns[name]}"' if name in log.columns else ""
        lines.append(
            f"  {name:<{width}}  mean {channel['mean']:>10.4g}  sd {channel['std']:>9.4g}"
            f"  ({role}{channel['unit']}){source}"
        )
    if "time" in log.columns:
        start = f", starting at {log.start_time}" if log.start_time else ""
        lines.append(f'Time: from "{log.columns["time"]}"{start}')
    if log.unused:
        lines.append(f"Not used: {join_truncated(log.unused, ', ')}")
    gaps = [f"{gap['from_s']:,.1f} to {gap['to_s']:,.1f} s" for gap in description["gaps"]]
    lines.append(f"Gaps: {join_truncated(gaps, '; ') or 'none'}")
    lines.append(f"Filled from earlier samples: {description['filled']:,}")
    dropped = [f"{reason} ({count:,})" for reason, count in log.dropped.items()]
    lines.append(f"Dropped: {'; '.join(dropped) or 'nothing'}")
    lines += [f"Note: {note}" for note in log.assumed]
    return "\n".join(lines)
