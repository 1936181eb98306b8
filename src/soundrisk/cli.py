"""The command line: options in, messages out. Each command imports what it needs, so that --help is quick."""

import gc
import os
import shlex
import sys
import warnings
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Group, Parameter
from cyclopts.validators import Number

from soundrisk.errors import DataWarning, MissingExtra, SoundriskError
from soundrisk.settings import Mends, Reading, Roles

app = App(
    name="soundrisk",
    help="Clinical risk models whose probabilities still hold at the next hospital.",
    default_parameter=Parameter(negative=(), show_default=False),
    result_action="return_value",
)

_COLUMNS, _VALUES, _STUDY, _FILE = map(Group.create_ordered, ["Columns", "Values", "Study", "Reading the file"])
RoleOptions = Annotated[Roles, Parameter(name="*", group=_COLUMNS)]
MendOptions = Annotated[Mends | None, Parameter(name="*", group=_VALUES, consume_multiple=True)]
ReadingOptions = Annotated[Reading | None, Parameter(name="*", group=_FILE)]


@app.command(sort_key=1)
def study(
    data: Path,
    /,
    *,
    roles: RoleOptions,
    mends: MendOptions = None,
    model: Annotated[list[str] | None, Parameter(group=_STUDY, consume_multiple=True)] = None,
    bootstrap: Annotated[int | None, Parameter(group=_STUDY)] = None,
    saliency: Annotated[int, Parameter(group=_STUDY)] = 0,
    seed: Annotated[int, Parameter(group=_STUDY)] = 0,
    out: Annotated[Path, Parameter(group=_STUDY, show_default=True)] = Path("soundrisk-results"),
    reading: ReadingOptions = None,
) -> None:
    """Fit a risk model, validate it site by site, and write a report.

    Parameters
    ----------
    data
        The cohort: CSV or TSV (also compressed), Excel, Parquet, Stata, SPSS or SAS.
    model
        linear (the default for tables) or neural, with settings as in linear:splines=false or neural:objective=stable.
        Repeat it to compare models on the same folds. The first is saved.
    bootstrap
        Resamples for the optimism correction. Default: 200, and none for a network.
    saliency
        Show what drives the risk in so many images. The report then holds patients' images.
    seed
        For the resamples, for networks, and for folds that are drawn at random.
    out
        The folder for the results.
    """
    from soundrisk import studies

    studies.check_folder(out.expanduser())
    options = asdict(roles) | asdict(mends or Mends()) | asdict(reading or Reading())
    found = studies.study(data, **options, model=model, bootstrap=bootstrap, saliency=saliency, seed=seed)
    _finish(found, out)


@app.command(sort_key=2)
def predict(
    model: Path,
    data: Path,
    /,
    *,
    out: Path,
    horizon: list[float] | None = None,
    mends: MendOptions = None,
    reading: ReadingOptions = None,
) -> None:
    """Write a risk for each row of a table, from a saved model.

    Parameters
    ----------
    model
        The model folder that a study wrote, or the folder of results that holds it.
    data
        The new patients, in any format that study reads. The study's missing codes and recodings apply by themselves.
    out
        The CSV file to write.
    horizon
        For a time-to-event model, the time by which the risk is wanted. Repeat it for several. Default: the study's.
    """
    from soundrisk import studies
    from soundrisk.text import count

    predictions = studies.predict(
        model, data, horizon=horizon, **asdict(mends or Mends()), **asdict(reading or Reading())
    )
    studies.write_predictions(predictions, out.expanduser())
    print(f"Wrote {count(len(predictions), 'risk')} to {out}")


@app.command(sort_key=0)
def demo(*, out: Annotated[Path, Parameter(show_default=True)] = Path("soundrisk-demo")) -> None:
    """Run a study of heart disease at four hospitals, on data that comes with soundrisk.

    Parameters
    ----------
    out
        The folder for the cohort and the results.
    """
    from soundrisk.demo import unpack

    command = unpack(out.expanduser())
    print(f"soundrisk {shlex.join(command)}\n", flush=True)
    app(command)


reproduce = App(name="reproduce", help="Run one of the published experiments behind the methods.", sort_key=3)
app.command(reproduce)

Seeds = Annotated[int, Parameter(show_default=True, validator=Number(gte=1, lte=100))]
Epochs = Annotated[int, Parameter(show_default=True, validator=Number(gte=1, lte=1000))]


@reproduce.command
def separation(
    *,
    repeats: Annotated[int, Parameter(show_default=True, validator=Number(gte=1, lte=100_000))] = 50,
    seed: Annotated[int, Parameter(validator=Number(gte=0))] = 0,
    out: Annotated[Path, Parameter(show_default=True)] = Path("soundrisk-separation"),
) -> None:
    """Show how separation makes maximum likelihood over-confident, and what Firth and ridge do.

    Parameters
    ----------
    repeats
        Samples for each of the simulation's 18 settings.
    seed
        For all the random data.
    out
        The folder for the results.
    """
    from soundrisk.reproduce import result, separation

    result.check_folder(out.expanduser())
    found = separation.run(repeats, seed)
    _finish(found, out)


@reproduce.command
def survival_bias(
    *,
    data: list[Path] | None = None,
    seed: Annotated[int, Parameter(validator=Number(gte=0))] = 0,
    out: Annotated[Path, Parameter(show_default=True)] = Path("soundrisk-survival-bias"),
) -> None:
    """Show how cross-entropy and the alpha weight bias a survival network, and that the likelihood does not.

    Parameters
    ----------
    data
        A cohort with the columns event (0 or 1) and time, and otherwise only predictors. Repeat it for several.
        Default: flchain and support2, from the package SurvSet.
    seed
        For the simulation, the folds and the networks.
    out
        The folder for the results.
    """
    from soundrisk.reproduce import result, survival_bias

    result.check_folder(out.expanduser())
    found = survival_bias.run(data or [], seed)
    _finish(found, out)


@reproduce.command
def colored_mnist(
    *,
    data: Path | None = None,
    seeds: Seeds = 3,
    out: Annotated[Path, Parameter(show_default=True)] = Path("soundrisk-colored-mnist"),
) -> None:
    """Show a network learning a colour shortcut, and what IRM, the modular encoder and stable do about it.

    Parameters
    ----------
    data
        MNIST, as an .npz file or the folder of the four idx files. Default: fetched from OpenML.
    seeds
        Repeats, each of about five minutes on one core.
    out
        The folder for the results.
    """
    from soundrisk.reproduce import colored_mnist, result

    result.check_folder(out.expanduser())
    found = colored_mnist.run(data and data.expanduser(), seeds)
    _finish(found, out)


@reproduce.command(name="camelyon17")
def camelyon17(
    *,
    data: Path,
    seeds: Seeds = 1,
    epochs: Epochs = 10,
    out: Annotated[Path, Parameter(show_default=True)] = Path("soundrisk-camelyon17"),
) -> None:
    """Compare ERM, IRM, modular IRM and the default on Camelyon17-WILDS. It needs a GPU to end within hours.

    Parameters
    ----------
    data
        The folder camelyon17_v1.0, with metadata.csv and patches.
    seeds
        Repeats. The benchmark's authors ask for 10.
    epochs
        The most passes over the training patches.
    out
        The folder for the results.
    """
    from soundrisk.reproduce import camelyon17, published, result

    result.check_folder(out.expanduser())
    _finish(camelyon17.run(data.expanduser(), published.Effort(seeds, epochs)), out)


@reproduce.command
def chexpert(
    *,
    data: Path,
    seeds: Seeds = 1,
    epochs: Epochs = 10,
    by_image: bool = False,
    out: Annotated[Path, Parameter(show_default=True)] = Path("soundrisk-chexpert"),
) -> None:
    """Compare ERM, IRM, modular IRM and the default on CheXpert's 12 groups. It needs a GPU to end within hours.

    Parameters
    ----------
    data
        The folder CheXpert-v1.0-small, with train.csv, valid.csv and CHEXPERT DEMO.xlsx.
    seeds
        Repeats.
    epochs
        The most passes over the training images.
    by_image
        Split the images at random, as the published figures do, and not the patients.
    out
        The folder for the results.
    """
    from soundrisk.reproduce import chexpert, published, result

    result.check_folder(out.expanduser())
    _finish(chexpert.run(data.expanduser(), published.Effort(seeds, epochs), by_image=by_image), out)


def _finish(found: Any, out: Path) -> None:
    """Save and print. Under torchrun every process has the same result, and the first speaks for all."""
    if "TORCHELASTIC_RUN_ID" not in os.environ or os.environ["RANK"] == "0":
        print(f"{found}\n\nReport: {found.save(out.expanduser())}")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. A fault that the user can mend ends it with a message and status 1."""
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    gc.set_threshold(200_000)  # imports and charts make many objects that live on, and sweeping them costs a tenth
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", DataWarning)
            app(arguments)
    except (SoundriskError, MissingExtra) as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(
            f"Error: {error.strerror or error}{f': {error.filename}' * bool(error.filename)}. Nothing was changed."
        )
    except MemoryError:
        sys.exit("Error: the machine ran out of memory. Use fewer predictors, or a larger machine.")
    for warning in caught:
        print(f"Warning: {warning.message}", file=sys.stderr)
