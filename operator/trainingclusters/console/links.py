"""The console's URLs. Every view has one, so a choice on a page is always a link or a form."""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import quote, quote_plus, urlencode

from trainingclusters.api.meta import Key


@dataclass(frozen=True)
class Links:
    root: str
    path: str
    """The path of the present page, below `root`."""
    query: Mapping[str, str]

    def page(self, path: str = "/", **query: object) -> str:
        return self._url(path, query)

    def here(self, below: str = "", **changes: object) -> str:
        """The present page or one below it, with some parameters changed. A list starts again at its top."""
        kept = {name: value for name, value in self.query.items() if name != "page"}
        return self._url(self.path + below, kept | changes)

    def cluster(self, key: Key, tab: str = "", **query: object) -> str:
        return self.page(f"/clusters/{_segments(key)}{'/' if tab else ''}{tab}", **query)

    def node(self, key: Key, name: str) -> str:
        """The name is a parameter, because a provider's name, such as `..`, need not be usable in a path."""
        return f"{self.root}/clusters/{_segments(key)}/node?name={quote_plus(name)}"

    def incident(self, key: Key) -> str:
        return self.page(f"/incidents/{_segments(key)}")

    def _url(self, path: str, query: Mapping[str, object]) -> str:
        given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
        return f"{self.root}{path}{'?' if given else ''}{given}"


def _segments(key: Key) -> str:
    return f"{quote(key[0], safe='')}/{quote(key[1], safe='')}"
