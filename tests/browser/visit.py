"""Open pages from disk in Chromium, follow their links, and list what a reader would find wrong."""

import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

LAPTOP, PHONE = {"width": 1366, "height": 768}, {"width": 390, "height": 844}
OPENS = {".html", ".png", ".jpg", ".svg", ".pdf", ".txt", ".json"}
"""What Chromium shows. A link to anything else must say that it is a download."""
MARKUP = {
    "a table": r"\|\s*:?-{2,}:?\s*\|",
    "a formula": r"\$[^$\n]*[\\_^=][^$\n]*\$|\$\w\$|\\[a-zA-Z]{2,}|\\[_(\[]",
    "emphasis": r"\*\*\S.*?\*\*",
    "code": r"`[^`\n]+`",
    "a link": r"]\([^)\s]+\)",
    "a heading": r"(?m)^#{1,4} \w",
    "HTML": r"</[a-z]+\d?>|<br>|<!--|&[a-z]+;|&#\d+;",
    "a template": r"\{\{.*?}}|\{%.*?%}|\{\.\w+}",
}

_UNFOLD = """() => {
    document.querySelectorAll('details').forEach(each => each.open = true);
    return Promise.allSettled([...document.images].map(image => (image.loading = 'eager', image.decode())));
}"""
_READ = """() => {
    const found = {
        links: [...document.links].map(link => [link.href, link.hasAttribute('download')]),
        anchors: [...document.querySelectorAll('[id], a[name]')].map(each => each.id || each.name),
        blank: [...document.images].filter(each => !each.naturalWidth).map(each => each.src.slice(0, 200)),
        fitsPhones: !!document.querySelector('meta[name=viewport][content*=device-width]'),
    };
    document.querySelectorAll('pre, code').forEach(each => each.replaceWith(' '));
    return {...found, prose: document.body.innerText};
}"""
_OVERFLOW = """() => {
    const page = document.documentElement;
    if (page.scrollWidth > page.clientWidth) return `the page is ${page.scrollWidth} px wide`;
    // Hiding the overflow would cure that, and cut the content off. A box that scrolls cuts nothing.
    for (const each of document.querySelectorAll('table, img, pre, math')) {
        const right = each.getBoundingClientRect().right;
        for (let box = each.parentElement; box; box = box.parentElement) {
            const overflow = getComputedStyle(box).overflowX;
            if (overflow == 'auto' || overflow == 'scroll') break;
            if (overflow != 'visible' && right > box.getBoundingClientRect().right + 1)
                return `a ${each.localName} is cut off`;
        }
    }
}"""


class Fault(NamedTuple):
    page: str
    kind: str
    what: str


class Visit:
    """Every page that links lead to from `start`. They must lie in its folder, which can then be moved."""

    def __init__(self, browser, start):
        self.root, self.faults, self.anchors = start.parent, set(), {}
        with browser.new_context(offline=True) as context:
            self.tab = context.new_page()
            self.tab.on("request", self._requested)
            self.tab.on("requestfailed", self._failed)
            self.tab.on("pageerror", lambda error: self._note("script", error.message))
            waiting, wanted = [start], set()
            while waiting:
                if (path := waiting.pop()) not in self.anchors:
                    links = set(self._read(path))
                    waiting += {target for target, _ in links}
                    wanted |= {
                        (path, target, anchor) for target, anchor in links if anchor not in ("", "top")
                    }
        for self.path, target, anchor in wanted:
            if anchor not in self.anchors[target]:
                self._note("link", f"{target.name} has no #{anchor}")

    @property
    def pages(self):
        return {path.relative_to(self.root).as_posix() for path in self.anchors}

    def _note(self, kind, what):
        self.faults.add(Fault(self.path.relative_to(self.root).as_posix(), kind, what))

    def _requested(self, request):
        if urlsplit(request.url).scheme not in ("file", "data", "blob"):
            self._note("network", request.url)

    def _failed(self, request):
        if request.url.startswith("file:") and request.resource_type != "image":
            self._note("link", f"{request.url} did not load")

    def _read(self, path):
        """Check one page, and yield the pages and anchors that it links to."""
        self.path = path
        self.tab.goto(path.as_uri())
        self.tab.evaluate(_UNFOLD)
        for size in (PHONE, LAPTOP):
            self.tab.set_viewport_size(size)
            if overflow := self.tab.evaluate(_OVERFLOW):
                self._note("width", f"at {size['width']} px, {overflow}")
        found = self.tab.evaluate(_READ)
        self.anchors[path] = set(found["anchors"])
        for source in found["blank"]:
            self._note("image", source)
        for name, pattern in MARKUP.items():
            if raw := re.search(pattern, found["prose"]):
                self._note("markup", f"{name}: {raw[0]}")
        if not found["fitsPhones"]:
            self._note("width", "it names no viewport, so a phone shrinks it")
        for address, is_download in found["links"]:
            link = urlsplit(address)
            target = Path(url2pathname(link.path))
            if link.scheme != "file":
                continue
            if not (target.is_file() and target.is_relative_to(self.root)):
                self._note("link", f"{target} is missing")
            elif target.suffix == ".html" and not is_download:
                yield target, unquote(link.fragment)
            elif target.suffix == ".html" or not (is_download or target.suffix in OPENS):
                self._note("link", f"{target.name} downloads")
