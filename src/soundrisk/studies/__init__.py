"""The jobs of the command line as Python functions: run a study, and predict with its model."""

from soundrisk.studies.prediction import predict, write_predictions
from soundrisk.studies.result import Study, check_folder
from soundrisk.studies.running import study

__all__ = ["Study", "check_folder", "predict", "study", "write_predictions"]
