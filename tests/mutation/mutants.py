"""mutmut's mutants of one module, with those of the decorated functions that it would pass over."""

import ast
import re
import textwrap
from collections import Counter

import attrs
import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider
from mutmut.mutation.file_mutation import MutationVisitor, deep_replace
from mutmut.mutation.mutators import mutation_operators
from mutmut.mutation.pragma_handling import IgnoredCode

PROSE = re.compile(r"[A-Za-z][,.:;]? [A-Za-z]")  # Two words in a row, which no key, code or format has.


@attrs.frozen
class Mutant:
    module: str  # Its file, from domain/.
    function: str  # Qualified by its class.
    lines: range  # A test that runs none of these cannot notice it.
    source: str  # The function as mutated, without decorators.
    change: str
    twin: int  # Tells apart equal changes in one function.
    wording: bool

    @property
    def name(self):
        """The same after an edit elsewhere."""
        return f"{self.module} {self.function} #{self.twin}: {self.change}"


class _Visitor(MutationVisitor):
    def _skip_node_and_children(self, node):
        return not isinstance(node, cst.FunctionDef) and super()._skip_node_and_children(node)


def mutants_of(module, source):
    wrapper = MetadataWrapper(cst.parse_module(source))
    visitor = _Visitor(mutation_operators, IgnoredCode(set(), set(), set()))  # No pragma is heeded.
    wrapper.visit(visitor)
    tree, places, functions = wrapper.module, wrapper.resolve(PositionProvider), _functions(wrapper.module)
    statements = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.stmt)]
    found, seen = [], Counter()
    for mutation in visitor.mutations:
        function, old = mutation.contained_by_top_level_function, mutation.original_node
        if function not in functions:
            continue
        bare = function.with_changes(decorators=(), leading_lines=())
        before, after = map(tree.code_for_node, (bare, deep_replace(bare, old, mutation.mutated_node)))
        change = _change(before, after)
        seen[function, change] += 1
        line = places[old].start.line if old in places else places[function].start.line
        inner = min((s for s in statements if s.lineno <= line <= s.end_lineno), key=lambda s: s.end_lineno - s.lineno)
        wording = isinstance(old, cst.SimpleString) and bool(PROSE.search(old.value))
        lines = range(inner.lineno, inner.end_lineno + 1)
        found.append(Mutant(module, functions[function], lines, after, change, seen[function, change], wording))
    return found


def _functions(tree):
    names = {node: node.name.value for node in tree.body if isinstance(node, cst.FunctionDef)}
    for owner in (node for node in tree.body if isinstance(node, cst.ClassDef)):
        methods = (node for node in owner.body.body if isinstance(node, cst.FunctionDef))
        names |= {method: f"{owner.name.value}.{method.name.value}" for method in methods}
    return names


def _change(before, after):
    """The words that differ, with a few on either side."""
    old, new = before.split(), after.split()
    start = next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    end = 0
    while end < min(len(old), len(new)) - start and old[-1 - end] == new[-1 - end]:
        end += 1
    was, now = (textwrap.shorten(" ".join(words[start : len(words) - end]), 70) for words in (old, new))
    return f"{' '.join(old[max(start - 4, 0) : start])} «{was} → {now}» {' '.join(old[len(old) - end :][:2])}"
