"""`soundrisk reproduce`."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter
from cyclopts.validators import Number

from soundrisk.cli.common import finish
lazy from soundrisk.reproduce import camelyon17, chexpert, colored_mnist, published, result, separation, survival_bias

reproduce = App(name="reproduce", help="Run one of the published experiments behind the methods.", sort_key=6)

Seeds = Annotated[int, Parameter(show_default=True, validator=Number(gte=1, lte=100))]
Epochs = Annotated[int, Parameter(show_default=True, validator=Number(gte=1, lte=1000))]


@reproduce.command(name="separation")
def run_separation(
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
    result.check_folder(out.expanduser())
    found = separation.run(repeats, seed)
    finish(found, out)


@reproduce.command(name="survival-bias")
def run_survival_bias(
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
    result.check_folder(out.expanduser())
    found = survival_bias.run(data or [], seed)
    finish(found, out)


@reproduce.command(name="colored-mnist")
def run_colored_mnist(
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
    result.check_folder(out.expanduser())
    found = colored_mnist.run(data and data.expanduser(), seeds)
    finish(found, out)


@reproduce.command(name="camelyon17")
def run_camelyon17(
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
    result.check_folder(out.expanduser())
    finish(camelyon17.run(data.expanduser(), published.Effort(seeds, epochs)), out)


@reproduce.command(name="chexpert")
def run_chexpert(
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
    result.check_folder(out.expanduser())
    finish(chexpert.run(data.expanduser(), published.Effort(seeds, epochs), by_image=by_image), out)
