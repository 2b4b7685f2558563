"""A flag, else the header, else the values, else a question."""

import pytest

from forestmass.decision import Decision, decide
from forestmass.errors import InputError
from forestmass.notices import collecting
from forestmass.tables.headers import TREE_HEIGHT, is_height

QUESTION = InputError("Which unit?")
ABOUT = {"file": "t.csv", "column": "dbh", "unit": "cm"}


def test_the_first_source_that_answers_wins():
    assert decide(0, 1, QUESTION) == Decision(0, "flag")
    assert decide(None, 1, QUESTION) == Decision(1, "header")
    assert decide(None, None, 2) == Decision(2, "values")
    with pytest.raises(InputError, match="Which unit"):
        decide(None, None, QUESTION)


@pytest.mark.parametrize(("known_from", "count"), [("flag", 0), ("header", 0), ("values", 1)])
def test_only_what_nothing_states_is_an_assumption(known_from, count):
    with collecting() as notices:
        Decision("cm", known_from).assume("trees.unit", **ABOUT)
    assert len(notices) == count


def test_only_a_flag_turns_a_question_into_a_warning():
    with collecting() as notices:
        Decision("cm", "flag").doubt(QUESTION, "trees.doubtful_unit", **ABOUT)
    assert [notice.kind for notice in notices] == ["warning"]
    for known_from in ("header", "values"):
        with pytest.raises(InputError, match="Which unit"):
            Decision("cm", known_from).doubt(QUESTION, "trees.doubtful_unit", **ABOUT)


def test_every_name_of_a_trees_height_is_a_height():
    assert all(map(is_height, TREE_HEIGHT.synonyms))
