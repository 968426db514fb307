"""The LSTM and Chronos-2. Running this module recomputes their stored losses in `data/comparison/`.

python -m compendium.studies.comparison.deep [lstm] [chronos2]
"""

import sys
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from compendium.errors import InputError
from compendium.logs.names import MOTION_CHANNELS
from compendium.logs.registry import SHIP_RECORDS
from compendium.ship.lstm import LSTM
from compendium.ship.pretrained import Chronos2
from compendium.studies.comparison import storage
from compendium.studies.comparison.protocol import ProtocolBacktest
from compendium.studies.comparison.records import load_records

DEEP_MODELS: dict[str, Any] = {"lstm": LSTM, "chronos2": Chronos2}


def check_extra() -> None:
    """Raise `InputError` unless the `deep` extra is installed."""
    if not (find_spec("torch") and find_spec("chronos")):
        raise InputError(
            "running the LSTM and Chronos-2 needs the deep extra: "
            'pip install "marine-motion-compendium[deep]"'
        )


def regenerate_stored_losses(names: Sequence[str]) -> None:
    """Run the deep models `names` on every motion of every public ship, and store their losses."""
    if unknown := set(names) - DEEP_MODELS.keys():
        raise InputError(f"unknown model {min(unknown)!r}: choose from {', '.join(DEEP_MODELS)}")
    check_extra()
    logs = load_records(SHIP_RECORDS, "roll")
    for name in names:
        outdated = set(storage.STORED_DIRECTORY.glob(f"{name}-*.npz"))
        for log in logs.values():
            model, pass_seconds = DEEP_MODELS[name](), 0.0
            for target in (channel for channel in log.table if channel in MOTION_CHANNELS):
                test = ProtocolBacktest(log, target)
                losses = test.measure_losses(name, [model])
                if name == "chronos2":  # Its first pass forecasts all channels, and is reused.
                    pass_seconds = pass_seconds or losses.forecast_seconds
                    losses = losses._replace(fit_seconds=0.0, forecast_seconds=pass_seconds)
                path = storage.get_stored_path(name, model, test)
                storage.write_losses(path, losses, np.float32)
                outdated.discard(path)
                print(f"{name}, {target} of {log.name}: {path.name}", flush=True)
        for path in outdated:
            path.unlink()


if __name__ == "__main__":
    regenerate_stored_losses(sys.argv[1:] or list(DEEP_MODELS))
