"""A model in words, for the command line and the Slicer panel."""

from .model import Model

NO_PELVIC_MODEL = (
    "There is no pelvic CT model yet. Train one from your own contours or RTSTRUCT plans with "
    "'multiorganseg train DATASET -o pelvis-ct.mosm'; docs/training.md shows how."
)


def accuracy_lines(model: Model) -> list[str]:
    return [
        f"{row.structure}{f' ({row.known} known)' if row.known else ''}: "
        f"Dice {row.dice:.3f} on {row.cases} scans"
        for row in model.about.accuracy
    ]


def describe(model: Model) -> str:
    """Return the model's modality, structures, accuracy, credit and terms."""
    about = model.about
    sections = {
        "Structures": [", ".join(model.anatomy.names)],
        f"Accuracy ({about.accuracy_method})": accuracy_lines(model),
        "Credit": list(about.credits) or ["none stated"],
        "Terms": [t + " (non-commercial)" * ("-NC" in t) for t in about.terms] or ["none stated"],
    }
    lines = [f"{about.name}: {model.preparation.modality}, trained on {about.training_cases} scans"]
    for title, entries in sections.items():
        lines += [f"  {title}", *(f"    {entry}" for entry in entries)]
    return "\n".join(lines)
