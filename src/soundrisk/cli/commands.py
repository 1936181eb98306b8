"""The commands on the user's own data."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import App, Group, Parameter

from soundrisk.cli.common import finish
from soundrisk.cli.experiments import reproduce
from soundrisk.errors import DataError
from soundrisk.settings import Mends, Reading, Roles
lazy from soundrisk import cache, sizing, studies
lazy from soundrisk.demo import unpack
lazy from soundrisk.studies import updating
lazy from soundrisk.studies.config import data as named_data
lazy from soundrisk.text import count

app = App(
    name="soundrisk",
    help="Clinical risk models whose probabilities still hold at the next hospital.",
    default_parameter=Parameter(negative=(), show_default=False),
    result_action="return_value",
)

app.command(reproduce)

_COLUMNS, _VALUES, _STUDY, _FILE = map(Group.create_ordered, ["Columns", "Values", "Study", "Reading the file"])
ConfigOption = Annotated[Path | None, Parameter(group=_STUDY)]
RoleOptions = Annotated[Roles, Parameter(name="*", group=_COLUMNS)]
MendOptions = Annotated[Mends | None, Parameter(name="*", group=_VALUES, consume_multiple=True)]
ReadingOptions = Annotated[Reading | None, Parameter(name="*", group=_FILE)]


@app.command(sort_key=1)
def study(
    data: Path | None = None,
    /,
    *,
    roles: RoleOptions,
    mends: MendOptions = None,
    model: Annotated[list[str] | None, Parameter(group=_STUDY, consume_multiple=True)] = None,
    bootstrap: Annotated[int | None, Parameter(group=_STUDY)] = None,
    saliency: Annotated[int, Parameter(group=_STUDY)] = 0,
    seed: Annotated[int, Parameter(group=_STUDY)] = 0,
    jobs: Annotated[int, Parameter(group=_STUDY)] = 1,
    scheduler: Annotated[str | None, Parameter(group=_STUDY)] = None,
    config: ConfigOption = None,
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
    jobs
        Processes for the folds and resamples, or -1 for all cores. The results are the same.
    scheduler
        The address of your Dask cluster, whose workers are then sent the cohort.
    config
        A TOML file of these options and the data, such as a study's own study.toml. Typed options overrule it.
    out
        The folder for the results.
    """
    studies.check_folder(out.expanduser())
    options = asdict(roles) | asdict(mends or Mends()) | asdict(reading or Reading())
    options |= {"model": model, "bootstrap": bootstrap, "saliency": saliency, "seed": seed}
    with cache.job():  # so that the work is kept until its results are safely written
        finish(studies.study(_data(data, config), **options, jobs=jobs, scheduler=scheduler), out)


def _data(typed: Path | None, config: Path | None) -> Path:
    if not (found := typed or (config and named_data(config.expanduser()))):
        raise DataError("Name the file of the cohort after the command, or as `data` in the --config file.")
    return Path(found)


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
    """Write a risk and its interval for each row of a table, from a saved model.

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
    predictions = studies.predict(
        model, data, horizon=horizon, **asdict(mends or Mends()), **asdict(reading or Reading())
    )
    studies.write_predictions(predictions, out.expanduser())
    print(f"Wrote {count(len(predictions), 'risk')} to {out}")


@app.command(sort_key=3)
def validate(
    data: Path | None = None,
    /,
    *,
    risk: Annotated[list[str] | None, Parameter(group=_COLUMNS, consume_multiple=True)] = None,
    saved: Annotated[Path | None, Parameter(group=_STUDY)] = None,
    percent: Annotated[bool, Parameter(group=_VALUES)] = False,
    roles: RoleOptions,
    mends: MendOptions = None,
    config: ConfigOption = None,
    out: Annotated[Path, Parameter(group=_STUDY, show_default=True)] = Path("soundrisk-validation"),
    reading: ReadingOptions = None,
) -> None:
    """Validate risks from any model or score, or a saved model on a new cohort, and write a report.

    Parameters
    ----------
    data
        The cohort, in any format that study reads.
    risk
        A column of predicted risks. Repeat it to compare several with the first.
    saved
        The model folder that a study or an update wrote.
    percent
        The columns of risks run from 0 to 100.
    config
        A TOML file of these options and the data. Typed options overrule it.
    out
        The folder for the results.
    """
    studies.check_folder(out.expanduser(), "validate")
    options = asdict(roles) | asdict(mends or Mends()) | asdict(reading or Reading())
    finish(studies.validate(_data(data, config), **options, risk=risk, saved=saved, percent=percent), out)


@app.command(sort_key=4)
def update(
    model: Path,
    data: Path,
    /,
    *,
    outcome: str,
    out: Path,
    event: str | None = None,
    time: str | None = None,
    start: str | None = None,
    end: str | None = None,
    competing: list[str] | None = None,
    site: str | None = None,
    id: str | None = None,
    mends: MendOptions = None,
    reading: ReadingOptions = None,
) -> None:
    """Recalibrate a saved model to a new hospital, and write the new model beside the old.

    Parameters
    ----------
    model
        The model folder that a study wrote, or the folder of results that holds it.
    data
        That hospital's patients, with their outcomes. Fifty are of use.
    outcome
        The column with the outcome. It and the next options are as in study.
    out
        The folder for the new model.
    event
        The outcome's value for the event.
    time
        The column with the follow-up. Default: the study's.
    start
        Or the column with the date on which it starts.
    end
        And that with the date on which it ends.
    competing
        A value of the outcome for a competing event.
    site
        The column with the hospital, to check that there is only one.
    id
        The column that identifies a patient.
    """
    updating.check_folder(out.expanduser(), model.expanduser())
    options = {"event": event, "time": time, "start": start, "end": end, "competing": competing, "site": site, "id": id}
    options |= asdict(mends or Mends()) | asdict(reading or Reading())
    finish(updating.update(model, data, outcome=outcome, **options), out, "New model")  # type: ignore[arg-type]


@app.command(sort_key=5)
def sample_size(
    *,
    parameters: int,
    prevalence: float | None = None,
    rate: float | None = None,
    follow_up: float | None = None,
    horizon: float | None = None,
    r2: Annotated[float | None, Parameter(name="--r2")] = None,
    nagelkerke: float | None = None,
    auc: float | None = None,
) -> None:
    """Work out how many patients it takes to develop a model, by Riley's criteria.

    Parameters
    ----------
    parameters
        The candidate parameters: each level, spline term and indicator counts.
    prevalence
        For a yes/no outcome, the share of the patients with the event.
    rate
        For a time-to-event outcome, the events for each unit of follow-up.
    follow_up
        With --rate, the mean follow-up.
    horizon
        With --rate, the time by which the risk is wanted.
    r2
        The Cox-Snell R² to expect. Default: 15% of the largest possible.
    nagelkerke
        Or Nagelkerke's R².
    auc
        Or, for a yes/no outcome, the AUC.
    """
    outcome = {"prevalence": prevalence, "rate": rate, "follow_up": follow_up, "horizon": horizon}
    print(sizing.sample_size(parameters, **outcome, r2=r2, nagelkerke=nagelkerke, auc=auc))


@app.command(sort_key=0)
def demo(*, out: Annotated[Path, Parameter(show_default=True)] = Path("soundrisk-demo")) -> None:
    """Run a study of heart disease at four hospitals, on data that comes with soundrisk.

    Parameters
    ----------
    out
        The folder for the cohort and the results.
    """
    command = unpack(out.expanduser())
    print(f"soundrisk {shlex.join(command)}\n", flush=True)
    app(command)
