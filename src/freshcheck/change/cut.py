"""Cut one statement or imported name out of a file, and leave every other byte."""

from __future__ import annotations

import ast
import codecs
import re

from .astdiff.source import DEFINITIONS, ParsedFile, is_prose, span, statements

_SEMICOLON = re.compile(rb"[ \t]*;[ \t]*")
_COMMA = re.compile(rb"[ \t]*,[ \t]*")
_REST_OF_LINE = re.compile(rb"[ \t]*(\r\n|\r|\n|\Z)")
_BLANKS = re.compile(rb"[ \t]*")


class Cutter:
    """Gives a file's content without one node. `source` is that content, parsed."""

    def __init__(self, content: bytes, source: ParsedFile) -> None:
        self._content = content
        self._source = source
        self._encoding = source.encoding.removesuffix("-sig")
        first = len(codecs.BOM_UTF8) if content.startswith(codecs.BOM_UTF8) else 0
        self._starts = [first, *(end.end() for end in re.finditer(rb"\r\n|\r|\n", content))]

    def without_statement(self, node: ast.stmt) -> bytes:
        owner, name = next((o, n) for o, n, s in statements(self._source.tree) if s is node)
        block = getattr(owner, name)
        position = block.index(node)
        start, end = self._range(node)
        emptied = len(block) == 1 and not isinstance(owner, ast.Module)
        # A string that moved up to first place would become the docstring.
        precedes_a_string = position == 0 and len(block) > 1 and is_prose(block[1])
        promotes = precedes_a_string and isinstance(owner, DEFINITIONS)
        if emptied or promotes:
            return self._content[:start] + b"pass" + self._content[end:]
        return self._without(node, block, _SEMICOLON)

    def without_name(self, alias: ast.alias, statement: ast.Import | ast.ImportFrom) -> bytes:
        if len(statement.names) == 1:
            return self.without_statement(statement)
        return self._without(alias, list(statement.names), _COMMA)

    def _without(
        self, node: ast.AST, siblings: list[ast.AST], separator: re.Pattern[bytes]
    ) -> bytes:
        """Cut the node with one separator, and with its line if nothing else is on that."""
        content = self._content
        start, end = self._range(node)
        position = siblings.index(node)
        line_start = self._starts[_line(node) - 1]
        alone = not content[line_start:start].strip()
        followed = position + 1 < len(siblings) and _line(siblings[position + 1]) == _end_line(node)
        if position and not alone and not followed:  # last on its line: the separator is before it
            before = self._range(siblings[position - 1])[1]
            if b"#" not in content[before:start]:
                return content[:before] + content[end:]
        if after := separator.match(content, end):
            end = after.end()
        if alone and (rest := _REST_OF_LINE.match(content, end)):
            if content[:line_start].rstrip(b"\r\n").endswith(b"\\") and position:
                return content[: self._range(siblings[position - 1])[1]] + content[end:]
            return content[:line_start] + content[rest.end() :]
        blanks = _BLANKS.match(content, end)
        return content[:start] + content[blanks.end() if blanks else end :]

    def _range(self, node: ast.AST) -> tuple[int, int]:
        line, column, end_line, end_column = _span(node)
        return self._offset(line, column), self._offset(end_line, end_column)

    def _offset(self, line: int, column: int) -> int:
        """Columns count UTF-8 bytes, whatever the file's encoding."""
        before = self._source.lines[line - 1].encode()[:column].decode()
        return self._starts[line - 1] + len(before.encode(self._encoding))


def _span(node: ast.AST) -> tuple[int, int, int, int]:
    if isinstance(node, ast.alias):
        return (node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0)
    return span(node)


def _line(node: ast.AST) -> int:
    return _span(node)[0]


def _end_line(node: ast.AST) -> int:
    return _span(node)[2]
