"""The jobs of the command line as Python functions: run a study, and predict with, validate or update a model."""

from soundrisk.studies.external import validate
from soundrisk.studies.prediction import predict, write_predictions
from soundrisk.studies.result import Study, check_folder
from soundrisk.studies.running import study
from soundrisk.studies.updating import Update, update

__all__ = ["Study", "Update", "check_folder", "predict", "study", "update", "validate", "write_predictions"]
