"""The text of `compendium list`."""

from compendium.logs import RECORDS
from compendium.studies.registry import COMPARISON, STUDIES, get_study


def format_listing() -> str:
    lines = []
    for study in map(get_study, (*STUDIES, COMPARISON)):
        lines += [f"{study.name}: {study.title}", f"  reference runs: {', '.join(study.records)}"]
        lines += [
            f"  {f'{name} = {parameter.default!r}':<38} {parameter.description}"
            for name, parameter in study.parameters.items()
        ]
        lines.append("")
    lines.append("records (`compendium fetch` gets the absent ones)")
    lines += [
        f"  {record.name:<12} {'present' if record.present else 'absent':<8} {record.description}"
        for record in RECORDS.values()
    ]
    return "\n".join(lines)
