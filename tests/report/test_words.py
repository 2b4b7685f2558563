import ast
import re
from pathlib import Path
from string import Formatter
from typing import get_args

import forestmass
from forestmass.field.trees.biomass import MEAN_TREE_BIAS
from forestmass.options.trees import Pool
from forestmass.reasons import LEGEND
from forestmass.report.words import Words, read_wording

PACKAGE = Path(forestmass.__file__).parent
WITHOUT_A_REPORT = {"heights", "timber", "study", "batch", "allometry", "columns", "table_features"}


def fields(text):
    return {name for _, name, _, _ in Formatter().parse(text) if name}


def warnings_of_a_map():
    """The formats of the warnings that `run` and `predict` can log, where they have words of their own."""
    for path in PACKAGE.rglob("*.py"):
        if WITHOUT_A_REPORT.isdisjoint(path.relative_to(PACKAGE).with_suffix("").parts):
            tree = ast.parse(path.read_bytes())
            tree.body = [node for node in tree.body if getattr(node, "name", "") != "_predict_table"]
            for node in ast.walk(tree):
                if isinstance(node, ast.Call) and ast.unparse(node.func) == "log.warning":
                    message = getattr(node.args[0], "value", "")
                    if isinstance(message, str) and re.search("[a-z]{2}", message):
                        yield message


def test_every_entry_has_both_languages_with_the_same_values():
    for section in read_wording("words.toml").values():
        for english, chinese in section.values():
            assert fields(english) == fields(chinese), english


def test_every_warning_of_a_map_has_its_chinese():
    """A new or reworded warning needs its row in messages_zh.toml."""
    table, found = read_wording("messages_zh.toml"), set(warnings_of_a_map())
    assert len(found) > 20
    # One that opens with another message stands in the table as a whole.
    assert [text for text in found if not any(key.endswith(text.removeprefix("%s")) for key in table)] == []


def test_every_message_is_found_again_once_logged_and_keeps_its_values():
    for message in read_wording("messages_zh.toml"):
        values = tuple(range(11, 11 + len(re.findall(r"%[.\d]*[sdfg]", message))))
        translated = Words("zh").translate(message % values)
        assert translated != message % values
        assert all(str(value) in translated for value in values), message


def test_labels_have_their_chinese():
    labels = [label for label, _ in LEGEND.values()] + list(get_args(Pool))
    for text in labels + [f"1.1: {warning}" for warning in MEAN_TREE_BIAS.values()]:
        assert not re.search("[a-z]{2} |^[a-z]", Words("zh").translate(text))


def test_names_inside_a_message_and_unknown_messages_stay_as_they_are():
    translate = Words("zh").translate
    assert translate("cloud: no QA band for snow, shadow pixels, so these could not be masked").endswith(
        "未标记积雪、云影，这些像元未能剔除"
    )
    assert translate("{1} has no trees for 2 plots, which get 0 t/ha: cloud, snow") == (
        "{1} 中有 2 块样地没有样木，按 0 t/hm² 计：cloud, snow"
    )
    assert translate("a.csv: something new, and more") == "a.csv: something new, and more"
