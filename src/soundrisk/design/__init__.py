"""From a table of predictors to a design matrix, with everything learnt from the training rows alone."""

from soundrisk.design.equation import Equation
from soundrisk.design.matrix import Coded, Design, Recipe, encode
from soundrisk.design.predictors import Categorical, Group, Numeric, Predictor

__all__ = ["Categorical", "Coded", "Design", "Equation", "Group", "Numeric", "Predictor", "Recipe", "encode"]
