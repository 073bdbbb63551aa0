"""Many token sequences stored as one tree, so that each shared prefix exists once."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

#: The empty prefix, which is the parent of every first token.
ROOT = -1


@dataclass
class TokenTree:
    """A node is a prefix. Nodes are numbered as they arrive, so a parent precedes its children."""

    tokens: list[int] = field(default_factory=list)
    parents: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)  #: counted from 0
    longest: int = 0
    _children: dict[tuple[int, int], int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.tokens)

    def child(self, parent: int, token: int) -> int:
        """The node for `parent` followed by `token`, which is added if it is new."""
        node = self._children.setdefault((parent, token), len(self.tokens))
        if node == len(self.tokens):
            self.tokens.append(token)
            self.parents.append(parent)
            self.positions.append(0 if parent == ROOT else self.positions[parent] + 1)
            self.longest = max(self.longest, self.positions[node] + 1)
        return node

    def extend(self, parent: int, tokens: Iterable[int]) -> list[int]:
        """The node of each of `tokens`, read in order after `parent`."""
        nodes = []
        for token in tokens:
            parent = self.child(parent, token)
            nodes.append(parent)
        return nodes

    def lineage(self, node: int) -> Iterator[int]:
        """`node`, then its ancestors back to the first token."""
        while node != ROOT:
            yield node
            node = self.parents[node]
