"""Isolation valves, and the segments into which they divide a network."""

from pathlib import Path

import numpy as np

from .....domain.errors import Code, Failure
from ....system.csv_table import read_table
from ...network.model import Mask, Network, components


class Segments:
    """The parts of a network that no valve divides. Nodes and links of one segment have the same label."""

    def __init__(self, network: Network, valves: Mask) -> None:
        self._link_ends = network.link_ends
        count = len(network.node_ids)
        links, ends = np.nonzero(~valves)
        labels = components(count + len(valves), np.c_[network.link_ends[links, ends], count + links])
        self.node_labels = labels[:count]
        self.link_labels = labels[count:]

    def around(self, link: int) -> tuple[Mask, Mask, Mask]:
        """The nodes and the links of a link's segment, and the valves that bound it, as [link, end]."""
        nodes = self.node_labels == self.link_labels[link]
        links = self.link_labels == self.link_labels[link]
        return nodes, links, links[:, None] != nodes[self._link_ends]


def read_valves(path: Path | None, network: Network) -> Mask:
    """For each link, whether it has a valve at its start and at its end. Without a table, it has both."""
    if path is None:
        return np.ones((len(network.link_ids), 2), dtype=bool)
    valves = np.zeros((len(network.link_ids), 2), dtype=bool)
    for row in read_table(path, ("link", "node")):
        try:
            valves[valve_place(network, row.text("link"), row.text("node"))] = True
        except Failure as failure:
            raise Failure(Code.INVALID_INPUT, f"{path.name}, line {row.line}: {failure.message}") from None
    if not valves.any():
        raise Failure(Code.INVALID_INPUT, f"{path.name} lists no valves. Add a row for each, or leave it out.")
    return valves


def valve_place(network: Network, link_id: str, node_id: str) -> tuple[int, int]:
    """The link's number, and 0 for its start or 1 for its end."""
    link = network.link(link_id)
    node = network.node(node_id)
    ends = network.link_ends[link].tolist()
    if node not in ends:
        between = " and ".join(repr(network.node_ids[end]) for end in ends)
        raise Failure(Code.INVALID_ARGUMENT, f"{link_id!r} joins {between}, not {node_id!r}. Name one of those.")
    return link, ends.index(node)
