"""Reading report.html as a reader sees it."""

import re
from collections import defaultdict
from html.parser import HTMLParser

HOSTILE = r"<img src=x.png>&amp;$\no{0}$"
VOID = {"meta", "link", "img", "br"}


class Page(HTMLParser):
    """`text` and `rows` (the cells of tables' bodies) by the id of any enclosing element; `all` is the page."""

    def __init__(self, folder):
        super().__init__()
        self.text, self.rows, self.elements, self.open = defaultdict(str), defaultdict(list), [], []
        self.feed((folder / "report.html").read_text("utf-8"))
        assert not self.open
        self.text = {name: " ".join(text.split()) for name, text in self.text.items()}

    def _scopes(self):
        return ["all", *(name for _, name in self.open if name)]

    def _inside(self, *tags):
        return any(tag in tags for tag, _ in self.open)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))
        if tag not in VOID:
            self.open.append((tag, dict(attrs).get("id")))
        if not self._inside("thead"):
            if tag == "tr":
                self.row = []
                for name in self._scopes():
                    self.rows[name].append(self.row)
            elif tag in ("th", "td"):
                self.row.append("")

    def handle_endtag(self, tag):
        assert self.open.pop()[0] == tag
        self.handle_data(" ")

    def handle_data(self, data):
        if not self._inside("style"):
            for name in self._scopes():
                self.text[name] += data
        if self._inside("th", "td") and not self._inside("thead"):
            self.row[-1] += data


def numbers(text):
    """The numbers of a text, or of a row of cells."""
    text = text if isinstance(text, str) else " ".join(text)
    return [float(n.replace(",", "").replace("−", "-")) for n in re.findall(r"−?\d+(?:,\d{3})*\.?\d*", text)]
