"""The former name of `equation`."""

from forestmass.field.trees.equation import Equation as Equation
from forestmass.tables.numeric import Floats as Floats
