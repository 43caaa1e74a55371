"""Tables for the terminal."""


def table(rows: list[tuple[str, ...]]) -> str:
    return "\n".join(f"  {label:<30}" + "".join(f"{cell:>10}" for cell in cells) for label, *cells in rows)


def columns(rows: list[list[str]]) -> str:
    """A table whose columns are as wide as their text."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
