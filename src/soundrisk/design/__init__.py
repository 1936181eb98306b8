"""From a table of predictors to a design matrix, with everything learnt from the training rows alone."""

from soundrisk.arrays import Floats, Ints
from soundrisk.design.equation import Equation
from soundrisk.design.matrix import Coded, Design, Recipe, encode
from soundrisk.design.numbers import NumbersDesign
from soundrisk.design.predictors import INTERCEPT, Categorical, Group, Numeric, Predictor
from soundrisk.design.wide import Narrowed, for_ridge
from soundrisk.given import GivenTable

__all__ = [
    "INTERCEPT",
    "AnyDesign",
    "Categorical",
    "Coded",
    "Design",
    "Equation",
    "Group",
    "Narrowed",
    "Numeric",
    "Predictor",
    "Recipe",
    "design_of",
    "encode",
    "for_ridge",
]

AnyDesign = Design | NumbersDesign


def design_of(table: GivenTable, rows: Ints, weight: Floats, recipe: Recipe) -> AnyDesign:
    """The design for a single fit to these rows."""
    if (
        not recipe.splines
        and len(rows) == table.rows > len(table.names)
        and (weight == 1).all()
        and (numbers := table.plain()) is not None
    ):
        return NumbersDesign(table.names, numbers)
    frame = table.frame()
    return Design([encode(name, frame[name]) for name in table.names], rows, weight, recipe)
